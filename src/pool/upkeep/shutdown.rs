//! Dropping many connections: `close()`, `retireAll()`, `shutdown()` and the destructor.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

use crate::engine::{Key, Nanos, Phase, Reason, Refusal, Slots, Verdict, Want};
use crate::exceptions::refuse;
use crate::options::CLOSE_TIMEOUT;
use crate::pool::borrow::{Housekeeper, Patience};
use crate::pool::gates::outage;
use crate::pool::members::{CLOSE, COUNT, DESTRUCT};
use crate::pool::{Pool, STACK, driver_call, holds, queue, upkeep};
use crate::stack::{self, Stack};
use crate::zend::declare::VALUE_ERROR;
use crate::zend::{Outcome, discard, finally, for_all};

pub fn close(pool: &Pool) -> Outcome<i64> {
    let Some(stack) = pool.optional_stack()? else {
        return Ok(0);
    };
    upkeep::take_back_unreported(pool)?;
    if stack.is_out_of_reach()? {
        let idle = pool.slots(|slots| slots.count(Phase::Idle));
        return evict_idle(pool, Reason::Closed).map(|()| idle);
    }
    let mut closed = 0;
    let mut closer = Housekeeper::new(pool);
    for _ in 0..pool.store().call_count()?.saturating_add(pool.store().stale()) {
        // Others can borrow while a disconnect is suspended.
        let Some(popped) = closer.pop_idle(Some(pool.options()?.number(&CLOSE_TIMEOUT)?))? else {
            break;
        };
        let key = pool.books().key_of(&popped);
        if let Some(key) = closer.claim(&popped)? {
            closed += 1;
            pool.in_hand(&popped, key).evict_and_log(Reason::Closed)?;
        } else if let Some(key) =
            key.filter(|key| matches!(pool.books().phase(*key), Some(Phase::Checking | Phase::Overdue)))
        {
            closed += 1;
            pool.in_hand(&popped, key).mark(Reason::Closed);
        }
        discard(popped)?;
    }
    queue::serve(pool).map(|()| closed)
}

pub fn retire_all(pool: &Pool) -> Outcome {
    pool.books().change(|ledger| ledger.mark_all(Reason::Retired));
    finally(finally(outage::close_breaker(pool, false), || upkeep::take_back_unreported(pool)), || {
        evict_idle(pool, Reason::Retired)
    })
}

/// Goes on to the end whatever throws. Connections made meanwhile for waiters are spared.
fn evict_idle(pool: &Pool, reason: Reason) -> Outcome {
    pool.books().change(|ledger| ledger.mark_idle(reason));
    let is_marked = |(_, key): &(_, Key)| pool.books().drop_reason(*key).is_some();
    let marked = || pool.books().each_in(Phase::Idle).filter(is_marked);
    pool.store().in_one_batch(|| for_all(marked(), |(it, key)| pool.in_hand(&it, key).evict_and_log(reason)))
}

pub fn shutdown(pool: &Pool, timeout: f64) -> Outcome<i64> {
    if timeout.is_nan() {
        return Err(VALUE_ERROR.throw("The timeout of shutdown() must be a number, NaN given"));
    }

    let patience = Patience::of_at_most(timeout);
    pool.books().change(|ledger| ledger.mark_all(Reason::Shutdown));
    if let Some(stack) = pool.optional_stack()? {
        let stopped = finally(queue::serve(pool), || stack.stop_timer());
        finally(stopped, || {
            let is_bounded = driver_call::has_timeout(pool)?;
            pool.paused().within(is_bounded.then_some(patience), || {
                finally(evict_idle(pool, Reason::Shutdown), || holds::evict_held(pool, Reason::Shutdown))
            })
        })?;
        if timeout > 0.0 {
            wait_until_drained(pool, &stack, patience.deadline)?;
        }
    }
    Ok(pool.slots(Slots::borrowed))
}

fn wait_until_drained(pool: &Pool, stack: &Stack, deadline: Nanos) -> Outcome {
    let Some(queue) = stack.with_queue().filter(|_| !pool.slots(Slots::is_drained)) else {
        return Ok(());
    };
    let Some(task) = stack::current_task(queue)? else {
        return Ok(());
    };
    let verdict = stack::wait(queue, &task, Want::Signal, deadline, |waiter| {
        pool.waiters().add_draining(waiter);
        queue::wake_if_drained(pool, queue)
    })?;
    if verdict == Verdict::Cancelled { Err(refuse(Refusal::Cancelled)) } else { Ok(()) }
}

pub fn destruct(pool: &Pool) -> Outcome {
    let Some(stack) = pool.get_or_null(&STACK)?.into_object().map(Stack::new) else {
        return Ok(());
    };
    let stopped = finally(stack.stop_timer(), || stack.with_queue().map_or(Ok(()), stack::stop_watch));
    // Nobody would count the places of held connections any longer.
    let evict_held = || if pool.gates().holds_places() { holds::evict_held(pool, Reason::Closed) } else { Ok(()) };
    let stopped = finally(stopped, evict_held);
    finally(stopped, || match pool.is_stock(&CLOSE) || stack.is_out_of_reach()? {
        true => close(pool).map(drop),
        false => pool.run(&CLOSE, &[]),
    })
}

/// Whether the destructor can be skipped. Running it could start a coroutine, or have a forked child join its
/// host. This check runs no PHP code.
pub fn has_nothing_to_close(pool: &Pool) -> bool {
    [&DESTRUCT, &CLOSE, &COUNT].into_iter().all(|method| pool.is_stock(method))
        && pool.books_as_they_are().read(|ledger| ledger.slots().stacked()) == 0
        && pool.holds().is_empty()
        && pool.stored_stack().is_some_and(|stack| stack.as_stock().is_some_and(|stock| stock.is_bare()))
}
