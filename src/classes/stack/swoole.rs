//! Parking, waking and timers on Swoole.
//!
//! Each waiter parks on a channel of its own, which gives it a time-out and cancellation. A push
//! wakes it, or outside a coroutine, where a push is fatal, closing the channel does.

use std::cell::{Cell, RefCell};

use super::{NativeStack, SWOOLE_CHANNEL, SWOOLE_MAX_SIZE, SWOOLE_STACK, SWOOLE_TIMER};
use crate::classes::exceptions::refuse;
use crate::classes::peers::{CHANNEL, COROUTINE, EVENT, TIMER};
use crate::engine::Refusal;
use crate::zend::declare::ERROR;
use crate::zend::{Args, Callback, Object, Outcome, Tracer, Value, clock, for_all};

const CHANNEL_CANCELLED: i64 = -3;
/// Swoole's timers count whole milliseconds, and would otherwise end a wait early.
const TIMER_GRAIN: f64 = 0.001;
const MAX_SPARE_CHANNELS: usize = 64;

#[derive(Default)]
pub struct State {
    /// Channels to wake when the event loop next has its turn.
    to_wake: RefCell<Vec<Object>>,
    /// Empty channels, kept because making one costs as much as the rest of a wait.
    spare: RefCell<Vec<Object>>,
    /// The fork in which the timer was started. In a child its id may be another timer's.
    timer_fork: Cell<u32>,
}

impl State {
    pub fn trace(&self, tracer: &mut Tracer) {
        self.to_wake.borrow().iter().chain(self.spare.borrow().iter()).for_each(|channel| tracer.visit(channel));
    }
}

pub fn is_in_coroutine() -> Outcome<bool> {
    Ok(COROUTINE.call_named(c"getcid", &[])?.as_int() > Some(0))
}

pub fn pop(channel: &Object, seconds: Option<f64>) -> Outcome<Result<Value, Refusal>> {
    let timeout = seconds.map_or(-1.0, |seconds| seconds + TIMER_GRAIN);
    let popped = channel.call_named(c"pop", &[timeout.into()])?;
    if popped.as_bool() != Some(false) {
        return Ok(Ok(popped));
    }
    Ok(Err(match channel.field_named("errCode").read()?.as_int() {
        Some(CHANNEL_CANCELLED) => Refusal::Cancelled,
        _ => Refusal::TimedOut,
    }))
}

/// Using a channel is fatal once shutdown has destroyed it.
pub fn close(channel: &Object) -> Outcome {
    if channel.is_destructed() { Ok(()) } else { channel.call_named(c"close", &[]).map(drop) }
}

/// Swoole drops a deferred callback when it is out of coroutines. `action` then runs without one.
pub fn defer(action: fn(&Object, u64) -> Outcome, stack: &NativeStack) -> Outcome {
    EVENT.call_named(c"defer", &[Callback::unfailing_closure(action, stack)?]).map(drop)
}

impl NativeStack {
    pub(super) fn construct_swoole(&self, args: &Args) -> Outcome {
        if CHANNEL.load()?.is_none() {
            return Err(ERROR.throw("SwooleStack needs the swoole extension. Load it, or use FiberStack or PhpStack."));
        }
        let capacity = args.int(0).unwrap_or(10);
        self.set(&SWOOLE_MAX_SIZE, capacity)?;
        if self.class().is(&SWOOLE_STACK) {
            self.data().is_transparent.set(true);
        } else if self.is_null(&SWOOLE_CHANNEL)? {
            // A subclass can see the property, so it gets the real thing.
            self.set(&SWOOLE_CHANNEL, CHANNEL.construct(&[capacity.into()])?)?;
        }
        Ok(())
    }

    pub(super) fn current_coroutine_task(&self) -> Outcome<Object> {
        if !is_in_coroutine()? {
            return Err(refuse(Refusal::OutsideCoroutine));
        }
        let spare = self.data().swoole.spare.borrow_mut().pop();
        spare.filter(|channel| !channel.is_destructed()).map_or_else(|| CHANNEL.construct(&[]), Ok)
    }

    /// Says why the wait ended, unless it was by a push.
    pub(super) fn park_coroutine(&self, channel: &Object, seconds: Option<f64>) -> Outcome<Option<Refusal>> {
        let refusal = pop(channel, seconds)?.err();
        // After any other ending, a wake-up may still be on its way to this channel.
        let mut spare = self.data().swoole.spare.borrow_mut();
        if refusal.is_none() && spare.len() < MAX_SPARE_CHANNELS {
            spare.push(channel.clone());
        }
        Ok(refusal)
    }

    /// Waking a channel runs its waiter there and then, so that is put off until the caller yields.
    pub(super) fn wake_coroutine(&self, channel: Object) -> Outcome {
        let to_wake = &self.data().swoole.to_wake;
        // Listed first, because a preemptive scheduler can run the callback before `defer` returns.
        to_wake.borrow_mut().push(channel);
        if to_wake.borrow().len() == 1 { defer(wake_channels, self) } else { Ok(()) }
    }

    pub(super) fn start_swoole_timer(&self, args: &Args) -> Outcome {
        if self.running_timer()?.is_some() {
            return Ok(());
        }
        let milliseconds = args.int(1).unwrap_or_default().min(i32::MAX.into()).saturating_mul(1000);
        let timer = TIMER.call_named(c"tick", &[milliseconds.into(), args.value(0)])?;
        self.data().swoole.timer_fork.set(clock::forks());
        self.set(&SWOOLE_TIMER, timer.as_int())
    }

    pub(super) fn stop_swoole_timer(&self) -> Outcome {
        if let Some(timer) = self.running_timer()? {
            TIMER.call_named(c"clear", &[timer.into()])?;
        }
        self.set(&SWOOLE_TIMER, Value::NULL)
    }

    fn running_timer(&self) -> Outcome<Option<i64>> {
        let is_ours = self.data().swoole.timer_fork.get() == clock::forks();
        Ok(self.get(&SWOOLE_TIMER)?.as_int().filter(|_| is_ours))
    }
}

fn wake_channels(stack: &Object, _: u64) -> Outcome {
    let stack: &NativeStack = stack.as_native().expect("deferred by a stack");
    let is_in_coroutine = is_in_coroutine()?;
    let due = stack.data().swoole.to_wake.take();
    let wake = |channel: &Object| match is_in_coroutine {
        true if !channel.is_destructed() => channel.call_named(c"push", &[true.into()]).map(drop),
        _ => close(channel),
    };
    for_all(&due, wake)
}
