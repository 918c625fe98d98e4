//! Waiting inside a `pop()` that userland has written or called.

use super::state::{Popping, pass_seconds, patience_behind, progress};
use super::{popping, protected, state};
use crate::connection::Connection;
use crate::engine::{Admission, Capacity, Phase, Refusal, Slots, seconds_between};
use crate::exceptions::{is_timeout, refuse};
use crate::os::clock;
use crate::pool::borrower::{Borrower, Patience};
use crate::pool::hooks::steps;
use crate::pool::object::Pool;
use crate::pool::{admitting, leaks, lending, settling, waiting, waking};
use crate::stack::{self, NativeStack, whole_seconds};
use crate::zend::{Object, Outcome, Thrown, catch, rethrow};

pub fn wait_in_stack(pool: &Pool, borrower: &mut Borrower, patience: Patience) -> Outcome<Option<Connection>> {
    let stack = &pool.stack()?;
    settling::give_up_permit(pool, borrower)?;
    settling::refuse_if_shut_down(pool, borrower)?;
    // A slot may have come free while userland ran, and no placeholder would tell of that.
    let demand = waking::demand(pool, stack)?;
    let has_room = pool.ledger(|ledger| Capacity(ledger).unclaimed_room(&demand)) > demand.ahead
        && demand.waiting.unwrap_or(0) == 0;
    if has_room && !std::mem::take(&mut progress(borrower).wants_idle_only) {
        return Ok(None);
    }
    settling::time_out_if_due(pool, borrower, patience)?;
    let (started, seconds) = (clock::monotonic(), pass_seconds(borrower, patience));
    let waited_before = borrower.wait.as_ref().and_then(|wait| wait.seconds);
    let version = pool.slots(Slots::version);
    borrower.is_refused = false;
    let timeout = if stack.with_stock_pop().is_some() { patience.timeout() } else { seconds.map(|whole| whole as f64) };
    let pop = |borrower: &mut Borrower| Ok(popping::pop_custom(pool, borrower, stack, timeout).map_err(catch));
    // A stock stack that cannot wait has a refusal of its own.
    let can_wait = stack.native().is_none_or(NativeStack::can_wait);
    let has_no_room = || can_wait && pool.ledger(|ledger| Capacity(ledger).unclaimed_room(&demand)) <= 0;
    let popped = waiting::unless_deadlocked(pool, borrower, has_no_room, pop)?;
    let is_refused = matches!(&popped, Err(Ok(error)) if popping::is_refusal(error) && !borrower.has_failed_build);
    // It may have refused for a state that was over by then.
    let has_changed = is_refused && !borrower.is_refused && version != pool.slots(Slots::version);
    if has_changed
        && pool.ledger(|ledger| Capacity(ledger).unclaimed_room(&demand) + ledger.slots().count(Phase::Idle))
            > state::poppers(pool)
    {
        return Ok(None);
    }
    // A stack that refuses at once has not made anybody wait.
    if !is_refused {
        waiting::count_wait(pool, borrower);
        let waited = seconds_between(started, clock::monotonic());
        borrower.begin_wait().seconds = Some(waited_before.unwrap_or_default() + waited);
    }
    match popped {
        Ok(popped) => {
            pool.change(|ledger| ledger.issue(&mut borrower.permit));
            lending::lend_if_healthy(pool, borrower, popped)
        }
        Err(error) => {
            let thrown = count_failed_pop(pool, borrower, error?, is_refused);
            lending::fall_back(pool, borrower, thrown)
        }
    }
}

fn count_failed_pop(pool: &Pool, borrower: &mut Borrower, error: Object, is_refusal: bool) -> Thrown {
    if borrower.is_refused || borrower.has_failed_build {
        return rethrow(error);
    }
    if is_timeout(&error) {
        return settling::time_out(pool, borrower, rethrow(error));
    }
    if is_refusal {
        borrower.is_refused = true;
        pool.change(|ledger| ledger.counters_mut().rejected += 1);
    }
    rethrow(error)
}

/// Userland has called a native `pop()`, which found nothing. The caller waits in the queue, and
/// builds for itself if it is woken for a free slot.
pub fn stand_in_for_pop(pool: &Pool, borrower: &mut Borrower, timeout: Option<f64>) -> Outcome<Connection> {
    let is_for_pool = progress(borrower).popping == Popping::Yes;
    state::count_as(pool, borrower, Popping::No);
    // The pool passes no time-out to a `pop()` that it expects not to wait.
    let patience = match is_for_pool && timeout.is_none() && !state::has_passed_seconds(borrower) {
        true => settling::patience_of(pool, borrower)?,
        false => patience_behind(borrower, whole_seconds(timeout)),
    };
    let stack = pool.stack()?;
    let queue = stack.with_queue().filter(|_| !borrower.is_housekeeper);
    let queue = queue.ok_or_else(|| refuse(Refusal::EmptyStack))?;
    loop {
        let found = match settling::still_ready(pool, borrower.built.as_ref())
            .filter(|(_, key)| !pool.books().is_stacked(*key))
        {
            Some((built, _)) => Some(built),
            None if pool.ledger(|ledger| ledger.permits().has(&borrower.permit)) => stack::try_pop(queue)?,
            None => None,
        };
        if let Some(connection) = found {
            return if is_for_pool { Ok(connection) } else { protected::confirm_loan(pool, borrower, connection) };
        }
        let may_build =
            pool.ledger(|ledger| ledger.permits().has(&borrower.permit)) && !leaks::reclaim_leaked(pool, borrower)?;
        if may_build && matches!(admitting::admit(pool, borrower, true)?, Admission::Build(_)) {
            progress(borrower).is_inside_stack = true;
            let built = steps().create_connection(pool, borrower);
            (progress(borrower).is_inside_stack, borrower.has_built) = (false, false);
            built?;
        } else {
            let bounded = waiting::bounded_for_host(pool, borrower, patience)?;
            if waiting::wait_in_queue(pool, borrower, queue, bounded)? {
                pool.change(|ledger| ledger.issue(&mut borrower.permit));
            }
        }
    }
}
