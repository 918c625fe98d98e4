//! Giving places up for other workers of the host.

use super::hooks::store;
use super::object::Pool;
use super::{closing, gating, holding, waking};
use crate::engine::{Phase, Reason};
use crate::exceptions::for_all_until_cancelled;
use crate::stack::Stack;
use crate::zend::Outcome;

/// Whether a connection that a borrower returns is to be closed for another worker.
pub fn must_yield(pool: &Pool, stack: &Stack) -> Outcome<bool> {
    // Code on a SingleStack counts on its session.
    if stack.is_single() {
        return Ok(false);
    }
    gating::refresh(pool)?;
    // Where the event loop watches, a connection may stay idle for a moment.
    let is_busy = waking::may_have_waiters(pool) || stack.with_queue().is_some_and(|queue| queue.is_watching());
    Ok(pool.gates().must_yield(is_busy))
}

/// Closes idle connections while others wait for their places.
pub fn yield_idle(pool: &Pool) -> Outcome {
    if !pool.gates().is_host_wide() {
        return Ok(());
    }
    gating::refresh(pool)?;
    holding::take_back_unheld_and_serve(pool)?;
    let shortfall = pool.ledger(|ledger| {
        let last_use = || ledger.slots().iter().map(|(_, slot)| slot.details.since).max().unwrap_or_default();
        pool.gates().shortfall(ledger.slots().count(Phase::Idle), last_use)
    });
    if shortfall == 0 {
        return Ok(());
    }
    if pool.slots(|slots| slots.count(Phase::Idle)) < shortfall {
        holding::end_long_hold(pool)?;
    }
    let promised = pool.stack()?.with_queue().map_or(0, |queue| queue.granted());
    let has_unpromised = || pool.ledger(|it| it.slots().count(Phase::Idle) - it.permits().count()) > promised;
    let unpromised = || pool.books().each_in(Phase::Idle).filter(|_| has_unpromised()).take(shortfall as usize);
    let evict = |(connection, key)| closing::evict_and_log(pool, &connection, key, Reason::Yielded);
    store().in_one_batch(pool, &|| for_all_until_cancelled(unpromised(), evict))
}

/// While this caller blocks the process, the request's other pools would never get to.
pub fn have_others_yield(pool: &Pool) -> Outcome {
    let others = gating::host_wide_pools().filter(|other| other.gates().holds_places());
    let can_yield = |other: &Pool| **other != **pool && other.stored_stack().is_some_and(|stack| !stack.is_single());
    others.filter(can_yield).try_for_each(|other| yield_idle(&other))
}
