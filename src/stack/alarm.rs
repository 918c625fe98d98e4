//! One timer for the earliest deadline in the queue, and not one for each wait.

use super::object::NativeStack;
use super::{tasks, waking};
use crate::engine::{NEVER, Nanos, SECOND, Verdict, seconds_between};
use crate::exceptions::report_uncaught;
use crate::os::clock;
use crate::zend::{Callback, Outcome, finally, for_all};

/// Has the pool asked to serve its waiters at that time.
pub fn look_again(stack: &NativeStack, time: Nanos) -> Outcome {
    let time = Some(time).filter(|time| *time != NEVER);
    if stack.data().alarm.next_look.replace(time).or(time).is_some() { set_alarm(stack) } else { Ok(()) }
}

/// A timer that is early stays: it costs less to ring for nothing than to replace it at each wait.
#[inline]
pub fn set_alarm(stack: &NativeStack) -> Outcome {
    let alarm = &stack.data().alarm;
    let is_unused = alarm.rings_at.get().or(alarm.next_look.get()).is_none();
    if is_unused && stack.data().queue.borrow().earliest_deadline().is_none() { Ok(()) } else { adjust(stack) }
}

/// For when a waiter has left. While others have deadlines, the timer is early enough for them.
#[inline(always)]
pub fn stop_if_unused(stack: &NativeStack) -> Outcome {
    let is_used =
        stack.data().alarm.rings_at.get().is_some() && stack.data().queue.borrow().earliest_deadline().is_some();
    if is_used { Ok(()) } else { set_alarm(stack) }
}

#[inline(never)]
fn adjust(stack: &NativeStack) -> Outcome {
    let alarm = &stack.data().alarm;
    let deadline = stack.data().queue.borrow().earliest_deadline().map_or(NEVER, |(deadline, _)| deadline);
    let due = deadline.min(alarm.next_look.get().filter(|_| stack.waiting() > 0).unwrap_or(NEVER));
    let Some(rings_at) = alarm.rings_at.get() else {
        return if due == NEVER { Ok(()) } else { start_alarm(stack, due) };
    };
    // A timer dies unheard with its event loop, and its id may be somebody else's in the next.
    let is_dead = crate::zend::clock::Moment::now().monotonic.saturating_sub(rings_at) > SECOND;
    if due != NEVER && rings_at <= due && !is_dead {
        return Ok(());
    }
    let cancelled = match alarm.forget() {
        Some(timer) if !is_dead => tasks::cancel(stack, timer),
        _ => Ok(()),
    };
    finally(cancelled, || set_alarm(stack))
}

fn start_alarm(stack: &NativeStack, due: Nanos) -> Outcome {
    let alarm = &stack.data().alarm;
    let generation = alarm.generation.get();
    let is_current = move |stack: &NativeStack| stack.data().alarm.generation.get() == generation;
    let ring = Callback::on(stack, move |stack| if is_current(stack) { report_uncaught(ring(stack)) } else { Ok(()) })?;
    alarm.rings_at.set(Some(due));
    let started = tasks::delay(stack, seconds_between(clock::monotonic(), due), ring);
    match (started, is_current(stack)) {
        (Ok(timer), true) => {
            alarm.timer.replace(Some(timer));
            Ok(())
        }
        (Ok(timer), false) => tasks::cancel(stack, timer),
        (Err(thrown), is_current) => {
            is_current.then(|| alarm.forget());
            Err(thrown)
        }
    }
}

fn ring(stack: &NativeStack) -> Outcome {
    stack.data().alarm.forget();
    let now = clock::monotonic();
    let next_due = || stack.data().queue.borrow().earliest_deadline().filter(|(deadline, _)| *deadline <= now);
    let woken = for_all(std::iter::from_fn(next_due), |(_, waiter)| waking::wake(stack, waiter, Verdict::TimedOut));
    let served = finally(woken, || stack.data().alarm.next_look.take().map_or(Ok(()), |_| waking::serve(stack)));
    finally(served, || set_alarm(stack))
}
