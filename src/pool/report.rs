//! Who has the connections: the figures for `stats()`, and the warnings that name borrowers.

use super::{Pool, gates, total};
use crate::engine::{Key, Ledger, Phase, Reading, Slot, Slots, seconds_between};
use crate::host::{MOST_NAMED_IN_A_WARNING, describe_processes};
use crate::options::{MAX_SIZE, MIN_SIZE};
use crate::stack::Stack;
use crate::zend::clock::Moment;
use crate::zend::{Array, Outcome, Text, Value};

fn holder(pool: &Pool, key: Key, now: Moment) -> Array {
    let (serial, since) = pool.books().slot(key, |slot| (slot.details.serial, slot.details.since)).unwrap_or_default();
    Array::of([
        ("id", serial.into()),
        ("heldSeconds", seconds_between(since, now.monotonic).into()),
        ("borrowedAt", pool.books().borrow_site(key).to_list().into()),
    ])
}

pub fn reading(pool: &Pool) -> Outcome<(Text, Reading, Array)> {
    let (options, stack) = (pool.options()?, pool.stack()?);
    // Whatever can run userland code comes first, so that the counts are of one moment.
    let name = options.name()?;
    let (max_size, min_size) = (options.int(&MAX_SIZE)?, options.int(&MIN_SIZE)?);
    let (is_breaker_open, waiting, held) =
        (gates::is_breaker_open(pool)?, waiting_count(pool, &stack)?, pool.store().len(&stack)?);
    total::read(pool)?;
    let (counts, now) = (counts_of(pool, pool.slots(|slots| slots.usable(held))), Moment::now());
    let reading = Reading {
        max_size,
        min_size,
        waiting,
        is_breaker_open,
        workers: 1,
        counters: pool.books().counters(),
        ..counts
    };
    let borrowed =
        pool.books().keys().into_iter().filter(|key| pool.books().slot(*key, Slot::is_borrowed) == Some(true));
    Ok((name, reading, borrowed.map(|key| holder(pool, key, now)).collect()))
}

fn counts_of(pool: &Pool, idle: i64) -> Reading {
    let (total, borrowed, idle) = (pool.ledger(Ledger::total), pool.slots(Slots::borrowed), idle.max(0));
    Reading { total, idle, borrowed, busy: (total - borrowed).saturating_sub(idle).max(0), ..Reading::default() }
}

pub fn waiting_count(pool: &Pool, stack: &Stack) -> Outcome<i64> {
    Ok(stack.waiting_count()?.saturating_add(pool.waiters().sleepers()))
}

/// The exception cannot say that the limit was the host's, or who is using that up.
pub fn log_timeout_for_place(pool: &Pool) -> Outcome {
    let (name, limit, places) = (pool.options()?.name()?, gates::rules(pool)?.host_limit, pool.gates().processes());
    let message = format!(
        "Timed out waiting for a place in the host's pool {:?}, whose limit is {limit}. {}",
        name.to_string(),
        describe_processes(&places)
    );
    let mut processes = Array::default();
    places.into_iter().for_each(|(id, places)| processes.insert_at(id, places.into()));
    let details = [("limit", limit.into()), ("name", name.into()), ("processes", processes.into())];
    pool.warn(message, Some(after_counts(pool, details)))
}

/// The context of a time-out's warning.
fn after_counts<const N: usize>(pool: &Pool, details: [(&str, Value); N]) -> Array {
    let Reading { idle, borrowed, busy, .. } = counts_of(pool, pool.slots(|slots| slots.count(Phase::Idle)));
    Array::of([("idle", idle.into()), ("borrowed", borrowed.into()), ("busy", busy.into())].into_iter().chain(details))
}

pub fn log_timeout(pool: &Pool) -> Outcome {
    let Some(logger) = pool.logger()? else {
        return Ok(());
    };
    let (now, keys) = (Moment::now(), pool.books().oldest_loans(MOST_NAMED_IN_A_WARNING));
    let mut message = format!("Timed out waiting for a connection. Borrowed: {}.", pool.slots(Slots::borrowed));
    let sites: Vec<_> = keys.iter().filter_map(|key| pool.books().borrow_site(*key).describe()).collect();
    if !sites.is_empty() {
        message = format!("{message} Held longest at {}", sites.join("; "));
    }
    let holders: Array = keys.into_iter().map(|key| holder(pool, key, now)).collect();
    drop(sites);
    logger.warning(message, Some(after_counts(pool, [("holders", holders.into())]).into()))
}

pub fn lost_write(pool: &Pool, key: Key) -> String {
    let serial = pool.books().serial(key);
    let message = format!("Connection {serial} was released with an open transaction, which was rolled back.");
    pool.books().borrow_site(key).appended_to(message)
}
