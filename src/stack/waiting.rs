//! The one way to wait. Swoole and a Fiber scheduler only suspend the queue's tasks and resume them.

use super::object::{Flavour, NativeStack};
use super::{alarm, tasks, waking};
use crate::engine::{Key, NEVER, Nanos, Verdict, Want, seconds_between};
use crate::os::clock;
use crate::runtime::coroutine;
use crate::runtime::scheduler::SUSPEND;
use crate::zend::{Callback, Outcome, Value, finally};

/// Joins the queue, runs `joined`, and suspends until there is a verdict. A grant lapses when this
/// returns: use it at once, or pass it on. A throw can also leave a grant to pass on.
#[inline(always)]
pub fn wait(
    stack: &NativeStack,
    task: &Value,
    want: Want,
    deadline: Nanos,
    joined: impl FnOnce(Key) -> Outcome,
) -> Outcome<Verdict> {
    let queue = &stack.data().queue;
    let has_own_timer = deadline != NEVER && !stack.keeps_real_time();
    let waiter = stack.join(task.clone(), want, if has_own_timer { NEVER } else { deadline });
    let mut timer = None;
    let prepared = joined(waiter).and_then(|()| {
        if has_own_timer {
            let time_out = Callback::on(stack, move |stack| waking::wake(stack, waiter, Verdict::TimedOut))?;
            timer = Some(tasks::delay(stack, seconds_between(clock::monotonic(), deadline), time_out)?);
        }
        alarm::set_alarm(stack)
    });
    let resumed = match prepared {
        Ok(()) => suspend(stack, task, waiter),
        Err(thrown) => Err(thrown),
    };
    queue.borrow_mut().note_resumed(waiter);
    let resumed = finally(resumed, || timer.map_or(Ok(()), |timer| tasks::cancel(stack, timer)));
    let resumed = finally(resumed, || alarm::stop_if_unused(stack));
    let left = queue.borrow_mut().leave(waiter);
    let is_undisturbed = resumed?;
    Ok(left.filter(|_| is_undisturbed).map_or(Verdict::Cancelled, |(verdict, _)| verdict))
}

/// False if the task was cancelled.
#[inline(always)]
fn suspend(stack: &NativeStack, task: &Value, waiter: Key) -> Outcome<bool> {
    let scheduler = (stack.flavour() == Flavour::Fiber).then(|| stack.scheduler()).transpose()?;
    if !stack.data().queue.borrow_mut().note_suspended(waiter) {
        return Ok(true);
    }
    match scheduler {
        Some(scheduler) => scheduler.run(&SUSPEND, std::slice::from_ref(task)).map(|()| true),
        None => coroutine::suspend(),
    }
}
