//! The pool's side of waiting: whatever frees a connection or a slot ends here.

mod waiters;

pub use waiters::Waiters;

use super::books::Details;
use super::{Pool, gates, total, warm};
use crate::engine::{Capacity, Demand, Gates, Ledger, NEVER, Verdict};
use crate::options::{LIFO, MAX_SIZE, MIN_SIZE};
use crate::stack::{self, NativeStack, Stack};
use crate::zend::{Outcome, finally, for_all};

/// When the first waiter runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wake {
    /// Once the releaser yields, because that may still use the connection by mistake.
    Later,
    /// Before the call returns, where the runtime allows. `withConnection()` leaves its caller nothing to misuse.
    AtOnce,
}

/// What the engine needs in order to say who may go on.
pub fn demand(pool: &Pool, stack: &Stack) -> Outcome<Demand> {
    let options = pool.options()?;
    let (min_size, max_size, supply) = (options.int(&MIN_SIZE)?, options.int(&MAX_SIZE)?, pool.store().supply(stack)?);
    let queue = stack.with_queue();
    follow_lifo(pool, stack)?;
    let ahead = queue.map_or(0, NativeStack::granted) + pool.store().unserved_poppers();
    Ok(Demand { min_size, max_size, supply, ahead, waiting: queue.map(NativeStack::waiting) })
}

/// Tells the stack the order that the option asks for now.
pub fn follow_lifo(pool: &Pool, stack: &Stack) -> Outcome {
    stack.with_queue().map_or(Ok(()), |queue| pool.options()?.flag(&LIFO).map(|is_lifo| queue.set_lifo(is_lifo)))
}

/// Runs no PHP code.
pub fn may_have_waiters(pool: &Pool) -> bool {
    let has_queue = |stack: Stack| stack.with_queue().is_some_and(|queue| queue.waiting() > 0);
    pool.store().may_have_poppers() || pool.books().is_shut_down() || pool.stored_stack().is_none_or(has_queue)
}

pub fn serve(pool: &Pool) -> Outcome {
    serve_as(pool, Wake::Later)
}

pub fn serve_as(pool: &Pool, wake: Wake) -> Outcome {
    let woken = match warm::waiters_to_wake(pool, wake == Wake::AtOnce) {
        Some((_, ..=0)) => return Ok(()),
        Some((queue, 1)) if wake == Wake::AtOnce => stack::grant_first_at_once(&queue),
        Some((queue, 1)) => stack::grant_first(&queue).map(drop),
        _ if may_have_waiters(pool) => wake_waiters(pool),
        _ => return if pool.gates().is_host_wide() { watch_gates(pool) } else { Ok(()) },
    };
    // A signal handler can throw after any call, and that must strand nobody.
    woken.or_else(|thrown| finally(Err(thrown), || wake_waiters(pool)))
}

pub fn slot_freed(pool: &Pool) -> Outcome {
    finally(total::publish(pool), || serve(pool))
}

fn wake_waiters(pool: &Pool) -> Outcome {
    let Some(stack) = pool.optional_stack()? else {
        return Ok(());
    };
    if let Some(queue) = stack.with_queue() {
        let rules = gates::rules(pool)?;
        while queue.waiting() > 0 {
            let demand = demand(pool, &stack)?;
            let to_wake = pool.books().consult(&rules, queue.first_arrival(), |ledger, gates| {
                Capacity(ledger).waiters_to_wake(&demand, gates)
            });
            if to_wake <= 0 || !stack::grant_first(queue)? || to_wake == 1 {
                break;
            }
        }

        wake_if_drained(pool, queue)?;
    }
    watch_gates(pool)?;
    pool.store().wake_poppers(&stack)
}

/// No release or drop will wake a waiter that the gates or a held connection keep waiting, so a timer
/// has to. The host learns of the waiters here too.
pub fn watch_gates(pool: &Pool) -> Outcome {
    let rules = gates::rules(pool)?;
    let is_gated = rules.has_breaker() || pool.gates().is_host_wide() || !pool.holds().is_empty();
    let stack = if is_gated { pool.optional_stack()? } else { None };
    let Some(stack) = stack else {
        return Ok(());
    };
    let (demand, queue) = (demand(pool, &stack)?, stack.with_queue());
    let arrival = queue.and_then(NativeStack::first_arrival);
    let next_look = pool.books().consult(&rules, arrival, |ledger, gates| {
        publish_waiters(pool, &stack, &demand, ledger, gates);
        arrival.map_or(NEVER, |_| Capacity(ledger).next_look(&demand, gates).min(pool.holds().next_look()))
    });
    queue.map_or(Ok(()), |queue| stack::look_again(queue, next_look))
}

/// Tells the host who waits here, and for how many places.
fn publish_waiters(pool: &Pool, stack: &Stack, demand: &Demand, ledger: &Ledger<Details>, gates: &Gates) {
    let (queue, sleepers) = (stack.with_queue(), pool.waiters());
    let (waiting, granted) = queue.map_or((0, 0), |queue| (queue.waiting(), queue.granted()));
    let waiting = waiting + sleepers.sleepers();
    let first = sleepers.first_sleeper().into_iter().chain(queue.and_then(NativeStack::first_arrival)).min();
    let wanted = Capacity(ledger).places_wanted(demand, gates, waiting + granted);
    pool.gates().publish_waiters(waiting + pool.store().poppers(), wanted, first, granted > 0, gates.now);
}

pub fn wake_if_drained(pool: &Pool, queue: &NativeStack) -> Outcome {
    if !pool.ledger(|ledger| ledger.is_shut_down() && ledger.slots().is_drained()) {
        return Ok(());
    }
    for_all(pool.waiters().take_draining(), |waiter| stack::wake(queue, waiter, Verdict::Granted))
}
