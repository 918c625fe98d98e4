//! Fibers and one-off timers, on a `SchedulerInterface`.

use super::object::NativeStack;
use crate::engine::Key;
use crate::runtime::scheduler::{CANCEL, DELAY, RESUME};
use crate::zend::declare::ERROR;
use crate::zend::{Callback, Outcome, Value, catch, finally, request, rethrow};

/// False if it cannot be resumed.
pub fn resume_fiber(stack: &NativeStack, waiter: Key) -> Outcome<bool> {
    let resume = || stack.parked_task(waiter).map_or(Ok(()), |task| stack.scheduler()?.run(&RESUME, &[task]));
    let Err(thrown) = resume() else {
        return Ok(true);
    };
    let error = catch(thrown)?;
    if error.is_a(&ERROR) {
        // Something else is waking it, or nothing can. Either way its grant must not be held.
        stack.data().queue.borrow_mut().revoke(waiter);
        return Ok(false);
    }
    // This one is the caller's own, as from a signal handler. It may have come before the wake-up.
    finally(Err(rethrow(error)), resume)
}

pub fn delay_on_scheduler(stack: &NativeStack, seconds: f64, callback: Callback) -> Outcome<Value> {
    stack.scheduler()?.call(&DELAY, &[seconds.into(), callback.into_closure()])
}

/// At the very end the event loop may have been destroyed, and no timer fires any more.
pub fn cancel_on_scheduler(stack: &NativeStack, timer: Value) -> Outcome {
    if request::is_tearing_down() { Ok(()) } else { stack.scheduler()?.run(&CANCEL, &[timer]) }
}
