//! Who has the connections: `stats()`, and the warning on a wait time-out.

use super::{BorrowSite, Pool};
use crate::classes::options::{MAX_SIZE, MIN_SIZE, NAME};
use crate::classes::stats::{Snapshot, Stats};
use crate::engine::{Key, Ledger, Slot, seconds_between};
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
        let name = Text::cast(&options.get(&NAME)?)?;
        let (max_size, min_size) = (options.int(&MAX_SIZE)?, options.int(&MIN_SIZE)?);
        let (waiting, held) = (stack.waiting_count()?, self.held_by(&stack)?);
        let (total, now) = (self.total()?, Moment::now());
        let borrowed = self.keys().into_iter().filter(|key| self.slot(*key, Slot::is_borrowed) == Some(true));
        let snapshot = Snapshot {
            name,
            max_size,
            min_size,
            total,
            idle: self.ledger(|ledger| ledger.usable(held)).max(0),
            waiting,
            borrowed: self.ledger(Ledger::borrowed),
            counters: self.counters(),
            holders: borrowed.map(|key| self.holder(key, now)).collect(),
        };
        snapshot.into_stats()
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
        drop(sites);
        logger.warning_with(message, Array::of([("holders", holders.into())]))
    }
}
