//! A stack's wake-ups and one-off timers, on Swoole and OpenSwoole.
//!
//! With `max_concurrency`, OpenSwoole holds back every coroutine that its loop starts, ours too, while
//! waiters fill the quota. A coroutine's child is exempt, so there a child stands in for a callback.

use super::object::NativeStack;
use super::parts::Resumer;
use crate::engine::Key;
use crate::exceptions::report_uncaught;
use crate::peers::{CHANNEL, COROUTINE, EVENT, TIMER};
use crate::runtime::coroutine::{TIMER_GRAIN, is_in_coroutine, resume, spawn};
use crate::zend::{Callback, Object, Outcome, Value, finally, for_all, frames, request};

pub fn is_open_swoole(stack: &NativeStack) -> bool {
    stack.data().swoole.is_open_swoole.get()
}

fn uses_children(stack: &NativeStack) -> Outcome<bool> {
    Ok(is_open_swoole(stack) && is_in_coroutine()?)
}

/// Runs `callback` once the caller has yielded. Swoole drops a callback when it is out of
/// coroutines, and it then runs without one.
pub fn defer(stack: &NativeStack, callback: Callback) -> Outcome {
    let callback = callback.unfailing();
    let after_a_turn =
        |callback: &_, _: &_| COROUTINE.call_named(c"usleep", &[0.into()]).and_then(|_| invoke(callback));
    if !(uses_children(stack)? && spawn(Callback::new(&callback, after_a_turn)?)?) {
        EVENT.call_named(c"defer", &[callback.into_coroutine_body()?])?;
    }
    Ok(())
}

/// The callback also runs when its timer is cancelled.
pub fn delay(stack: &NativeStack, seconds: f64, callback: Callback) -> Outcome<Value> {
    let (callback, seconds) = (callback.unfailing(), seconds.max(0.0) + TIMER_GRAIN);
    if uses_children(stack)? {
        let channel = CHANNEL.construct(&[])?;
        let closed = channel.clone();
        let after_the_delay =
            move |callback: &_, _: &_| closed.call_named(c"pop", &[seconds.into()]).and_then(|_| invoke(callback));
        if spawn(Callback::new(&callback, after_the_delay)?)? {
            return Ok(channel.into());
        }
    }
    TIMER.call_named(c"after", &[((seconds * 1e3) as i64).into(), callback.into_coroutine_body()?])
}

/// Resuming a coroutine runs it there and then, so that is put off until the caller yields.
pub fn resume_coroutine(stack: &NativeStack, waiter: Key) -> Outcome {
    let to_resume = &stack.data().swoole.to_resume;
    // Listed first, because a preemptive scheduler can run the callback before `defer` returns.
    to_resume.borrow_mut().push(waiter);
    if to_resume.borrow().len() > 1 {
        return Ok(());
    }
    let resume_all = |stack: &NativeStack| {
        // The list keeps its room for the next turn.
        let waiters = stack.data().swoole.to_resume.borrow_mut().split_off(0);
        report_uncaught(for_all(waiters, |waiter| resume_now(stack, waiter)))
    };
    let schedule = || defer(stack, Callback::on(stack, resume_all)?);
    // A signal handler can throw before it is scheduled, and every later wake-up counts on this one.
    schedule().or_else(|thrown| finally(Err(thrown), schedule))
}

/// False inside another resume, since those would nest without limit, and while waiters that were woken earlier
/// have yet to run.
pub fn may_resume_at_once(stack: &NativeStack) -> bool {
    let Resumer { to_resume, is_resuming, .. } = &stack.data().swoole;
    !is_resuming.get() && to_resume.borrow().is_empty() && !request::is_shutting_down() && frames::can_switch_fibers()
}

#[inline(always)]
pub fn resume_at_once(stack: &NativeStack, waiter: Key) -> Outcome {
    // The call may have been refused, and that must strand nobody.
    resume_now(stack, waiter).or_else(|thrown| finally(Err(thrown), || resume_coroutine(stack, waiter)))
}

#[inline(always)]
fn resume_now(stack: &NativeStack, waiter: Key) -> Outcome {
    let Some(id) = stack.data().queue.borrow().suspended_task(waiter).and_then(Value::as_int) else { return Ok(()) };
    let is_resuming = &stack.data().swoole.is_resuming;
    let was_resuming = is_resuming.replace(true);
    let resumed = resume(id);
    is_resuming.set(was_resuming);
    resumed
}

fn invoke(callback: &Object) -> Outcome {
    callback.call_closure(&[]).map(drop)
}
