//! Giving places up for other workers of the host.

use crate::engine::{Phase, Reason};
use crate::exceptions::for_all_until_cancelled;
use crate::pool::{Pool, gates, holds, queue};
use crate::stack::Stack;
use crate::zend::Outcome;

/// Whether a connection that a borrower returns is to be closed for another worker.
pub fn must_yield(pool: &Pool, stack: &Stack) -> Outcome<bool> {
    // Code on a SingleStack counts on its session.
    if stack.is_single() {
        return Ok(false);
    }
    gates::refresh(pool)?;
    // Where the event loop watches, a connection may stay idle for a moment.
    let is_busy = queue::may_have_waiters(pool) || stack.with_queue().is_some_and(|queue| queue.is_watching());
    Ok(pool.gates().must_yield(is_busy))
}

/// Closes idle connections while others wait for their places.
pub fn yield_idle(pool: &Pool) -> Outcome {
    if !pool.gates().is_host_wide() {
        return Ok(());
    }
    gates::refresh(pool)?;
    holds::take_back_unheld_and_serve(pool)?;
    let shortfall = pool.ledger(|ledger| {
        let last_use = || ledger.slots().iter().map(|(_, slot)| slot.details.since).max().unwrap_or_default();
        pool.gates().shortfall(ledger.slots().count(Phase::Idle), last_use)
    });
    if shortfall == 0 {
        return Ok(());
    }
    if pool.slots(|slots| slots.count(Phase::Idle)) < shortfall {
        holds::end_long_hold(pool)?;
    }
    let promised = pool.stack()?.with_queue().map_or(0, |queue| queue.granted());
    let has_unpromised = || pool.ledger(|it| it.slots().count(Phase::Idle) - it.permits().count()) > promised;
    let unpromised = || pool.books().each_in(Phase::Idle).filter(|_| has_unpromised()).take(shortfall as usize);
    let evict = |(connection, key)| pool.in_hand(&connection, key).evict_and_log(Reason::Yielded);
    pool.store().in_one_batch(|| for_all_until_cancelled(unpromised(), evict))
}

/// While this caller blocks the process, the request's other pools would never get to.
pub fn have_others_yield(pool: &Pool) -> Outcome {
    let others = gates::host_wide_pools().filter(|other| other.gates().holds_places());
    let can_yield = |other: &Pool| **other != **pool && other.stored_stack().is_some_and(|stack| !stack.is_single());
    others.filter(can_yield).try_for_each(|other| yield_idle(&other))
}
