//! Who has the connections: `stats()`, and the warning on a wait time-out.

use super::{BorrowSite, Pool};
use crate::classes::options::{MAX_SIZE, MIN_SIZE};
use crate::classes::stats::Stats;
use crate::engine::{Key, Ledger, Phase, Reading, Slot, seconds_between};
use crate::zend::clock::Moment;
use crate::zend::{Array, Outcome, Text};

/// A time-out comes in bursts, so its warning names only those who have held on longest.
const HOLDERS_IN_A_WARNING: usize = 10;

impl Pool {
    pub fn borrow_site(&self, key: Key) -> BorrowSite {
        self.slot(key, |slot| slot.details.site.clone()).unwrap_or_default()
    }

    fn holder(&self, key: Key, now: Moment) -> Array {
        let (serial, since) = self.slot(key, |slot| (slot.details.serial, slot.details.since)).unwrap_or_default();
        Array::of([
            ("id", serial.into()),
            ("heldSeconds", seconds_between(since, now.monotonic).into()),
            ("borrowedAt", self.borrow_site(key).to_list().into()),
        ])
    }

    pub(super) fn stats(&self) -> Outcome<Stats> {
        self.catch_up()?;
        let (options, stack) = (self.options()?, self.stack()?);
        // Whatever can run userland code comes first, so that the counts are of one moment.
        let name = options.name()?;
        let (max_size, min_size) = (options.int(&MAX_SIZE)?, options.int(&MIN_SIZE)?);
        let (is_breaker_open, waiting, held) =
            (self.is_breaker_open()?, self.waiting_count(&stack)?, self.held_by(&stack)?);
        self.total()?;
        let (counts, now) = (self.counts(self.ledger(|ledger| ledger.usable(held))), Moment::now());
        let reading =
            Reading { max_size, min_size, waiting, is_breaker_open, workers: 1, counters: self.counters(), ..counts };
        let borrowed = self.keys().into_iter().filter(|key| self.slot(*key, Slot::is_borrowed) == Some(true));
        Stats::of(name, &reading, borrowed.map(|key| self.holder(key, now)).collect())
    }

    fn counts(&self, idle: i64) -> Reading {
        let (total, borrowed, idle) = (self.ledger(Ledger::total), self.ledger(Ledger::borrowed), idle.max(0));
        Reading { total, idle, borrowed, busy: (total - borrowed).saturating_sub(idle).max(0), ..Reading::default() }
    }

    /// The exception cannot say that the limit was the host's, or who is using that up.
    pub(super) fn log_timeout_for_place(&self) -> Outcome {
        let (name, limit, holders) = (self.options()?.name()?, self.keep_up()?, self.holders_of_places());
        let described = holders.iter().take(HOLDERS_IN_A_WARNING).map(|(id, places)| format!("{id} has {places}"));
        let message = format!(
            "Timed out waiting for a place in the host's pool {:?}, whose limit is {limit}. Of the processes, {}.",
            name.to_string(),
            described.collect::<Vec<_>>().join(", ")
        );
        let mut processes = Array::default();
        holders.into_iter().for_each(|(id, places)| processes.insert_at(id, places.into()));
        let Reading { idle, borrowed, busy, .. } = self.counts(self.ledger(|ledger| ledger.count(Phase::Idle)));
        let counts = [("idle", idle), ("borrowed", borrowed), ("busy", busy), ("limit", limit)];
        let mut context = Array::of(counts.map(|(key, count)| (key, count.into())));
        context.insert(&Text::new("name"), name.into());
        context.insert(&Text::new("processes"), processes.into());
        self.warn(message, Some(context))
    }

    pub(super) fn log_timeout(&self) -> Outcome {
        let Some(logger) = self.logger()? else {
            return Ok(());
        };
        let (now, keys) = (Moment::now(), self.change(|ledger| ledger.oldest_loans(HOLDERS_IN_A_WARNING)));
        let mut message = format!("Timed out waiting for a connection. Borrowed: {}.", self.ledger(Ledger::borrowed));
        let sites: Vec<_> = keys.iter().filter_map(|key| self.borrow_site(*key).describe()).collect();
        if !sites.is_empty() {
            message = format!("{message} Held longest at {}", sites.join("; "));
        }
        let holders: Array = keys.into_iter().map(|key| self.holder(key, now)).collect();
        let Reading { idle, borrowed, busy, .. } = self.counts(self.ledger(|ledger| ledger.count(Phase::Idle)));
        let context =
            [("idle", idle.into()), ("borrowed", borrowed.into()), ("busy", busy.into()), ("holders", holders.into())];
        drop(sites);
        logger.warning_with(message, Array::of(context))
    }
}
