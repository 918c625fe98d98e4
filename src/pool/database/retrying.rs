//! Between two attempts at a transaction.

use crate::drivers::errors::{catch_failure, is_conflict};
use crate::engine::{MILLISECOND, Nanos, Refusal, Verdict, Want, seconds_between};
use crate::exceptions::refuse;
use crate::os::{clock, random};
use crate::pool::Pool;
use crate::runtime::coroutine::sleep;
use crate::stack;
use crate::zend::{Outcome, Thrown, discard, rethrow};

const LONGEST_PAUSE: Nanos = 100 * MILLISECOND;

/// Returns if another attempt may succeed. The pause is random, so that two that have collided do not meet again.
pub fn pause_or_throw(pool: &Pool, thrown: Thrown, failures: i64) -> Outcome {
    let error = catch_failure(thrown)?;
    if !is_conflict(&error)? {
        return Err(rethrow(error));
    }
    // Its trace may hold the handle.
    discard(error)?;
    let pause = random().i64(MILLISECOND..=((2 * MILLISECOND) << failures.min(6)).min(LONGEST_PAUSE));
    // Under Fibers, only the stack knows how to let the other transaction go on meanwhile.
    let stack = pool.stack()?;
    let queue = stack.with_queue().filter(|queue| stack::can_suspend_here(queue));
    let is_undisturbed = match queue.zip(queue.map_or(Ok(None), stack::current_task)?) {
        Some((queue, task)) => {
            stack::wait(queue, &task, Want::Signal, clock::monotonic() + pause, |_| Ok(()))? != Verdict::Cancelled
        }
        None => sleep(seconds_between(0, pause))?,
    };
    if is_undisturbed { Ok(()) } else { Err(refuse(Refusal::Cancelled)) }
}
