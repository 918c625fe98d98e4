//! The running task, and starting others, on whichever runtime the stack has.

use super::fiber;
use super::object::{Flavour, NativeStack};
use crate::runtime::coroutine;
use crate::runtime::scheduler::CURRENT_TASK;
use crate::zend::declare::FIBER;
use crate::zend::{Callback, Outcome, Value, frames};

/// What will wake the caller, or `None` outside a coroutine. This runs PHP code.
#[inline(always)]
pub fn current_task(stack: &NativeStack) -> Outcome<Option<Value>> {
    match stack.flavour() {
        Flavour::Swoole => coroutine::current_coroutine(),
        _ => Ok(Some(stack.scheduler()?.call_for_object(&CURRENT_TASK, &[])?.into())),
    }
}

pub fn can_suspend_here(stack: &NativeStack) -> bool {
    stack.flavour() == Flavour::Swoole || frames::can_switch_fibers()
}

pub fn can_wait_here(stack: &NativeStack) -> Outcome<bool> {
    if stack.flavour() == Flavour::Swoole { coroutine::is_in_coroutine() } else { Ok(frames::can_switch_fibers()) }
}

/// Whether the caller is a coroutine or a Fiber.
pub fn is_in_task(stack: &NativeStack) -> Outcome<bool> {
    if stack.flavour() == Flavour::Swoole {
        coroutine::is_in_coroutine()
    } else {
        Ok(!FIBER.call_named(c"getcurrent", &[])?.is_null())
    }
}

/// Starts a task, now or when the caller yields. False if there is none to be had.
pub fn spawn(stack: &NativeStack, task: Callback) -> Outcome<bool> {
    match stack.flavour() {
        Flavour::Swoole => coroutine::spawn(task),
        // Revolt takes any Fiber. One that never suspends then costs no turn of a loop that may not be running.
        _ if stack.keeps_real_time() => FIBER.construct(&[task.into()])?.call_named(c"start", &[]).map(|_| true),
        _ => fiber::delay_on_scheduler(stack, 0.0, task).map(|_| true),
    }
}

/// The same for a `FiberStack`, even where PHP allows no Fiber to start.
pub fn spawn_when_possible(stack: &NativeStack, task: Callback) -> Outcome {
    if frames::can_switch_fibers() {
        spawn(stack, task).map(drop)
    } else {
        fiber::delay_on_scheduler(stack, 0.0, task).map(drop)
    }
}
