//! Tasks and one-off timers, on whichever runtime the stack has.

use super::object::{Flavour, NativeStack};
use super::swoole;
use crate::runtime::coroutine;
use crate::runtime::scheduler::{CANCEL, CURRENT_TASK, DELAY};
use crate::zend::declare::FIBER;
use crate::zend::{Callback, Outcome, Value, frames, request};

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
        _ => defer(stack, task).map(|()| true),
    }
}

/// The same for a `FiberStack`, even where PHP allows no Fiber to start.
pub fn spawn_when_possible(stack: &NativeStack, task: Callback) -> Outcome {
    if frames::can_switch_fibers() { spawn(stack, task).map(drop) } else { defer(stack, task) }
}

/// Runs `callback` once the caller has yielded.
pub fn defer(stack: &NativeStack, callback: Callback) -> Outcome {
    if stack.flavour() == Flavour::Swoole {
        swoole::defer(stack, callback)
    } else {
        delay(stack, 0.0, callback).map(drop)
    }
}

/// Returns what [`cancel`] takes.
pub fn delay(stack: &NativeStack, seconds: f64, callback: Callback) -> Outcome<Value> {
    match stack.flavour() {
        Flavour::Swoole => swoole::delay(stack, seconds, callback),
        _ => stack.scheduler()?.call(&DELAY, &[seconds.into(), callback.into_closure()]),
    }
}

pub fn cancel(stack: &NativeStack, timer: Value) -> Outcome {
    match stack.flavour() {
        // The event loop may have been destroyed, and no timer fires any more.
        _ if request::is_tearing_down() => Ok(()),
        Flavour::Swoole => coroutine::cancel_delay(timer),
        _ => stack.scheduler()?.run(&CANCEL, &[timer]),
    }
}
