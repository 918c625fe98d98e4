//! Any stack, as the pool uses it. A method is called only if userland defines it.

use super::members::{COUNT, POP, PUSH, START_TIMER, STOP_TIMER, TIMER_SUPPORTED_INTERFACE, WAITING_COUNT};
use super::object::{Flavour, NativeStack, StackData};
use super::{channel, interface, store};
use crate::connection::Connection;
use crate::peers::CHANNEL;
use crate::runtime::coroutine;
use crate::zend::frames::current_task;
use crate::zend::{AnyOf, Object, Outcome, Value};

pub type Stack = AnyOf<StackData>;

impl Stack {
    /// The stack, if userland has no hand in it, so that the pool may reach inside.
    pub fn as_stock(&self) -> Option<&NativeStack> {
        self.native().filter(|native| native.is_wholly_stock())
    }

    /// The stack, if it is a `SwooleStack` or a `FiberStack`, and so has the wait queue.
    pub fn with_queue(&self) -> Option<&NativeStack> {
        self.native().filter(|native| native.can_wait())
    }

    /// The stack, if the pool may take from it and wait for it without calling `pop()`.
    pub fn with_stock_pop(&self) -> Option<&NativeStack> {
        self.stock(&POP).filter(|native| !native.waits_in_channel())
    }

    pub fn count(&self) -> Outcome<i64> {
        self.stock(&COUNT).map_or_else(|| self.call_for_int(&COUNT), store::count)
    }

    pub fn waiting_count(&self) -> Outcome<i64> {
        self.stock(&WAITING_COUNT).map_or_else(|| self.call_for_int(&WAITING_COUNT), interface::waiting_count)
    }

    /// Wakes no waiter of a stock stack: the pool knows better who can be served.
    pub fn push(&self, connection: &Connection) -> Outcome {
        match self.as_stock() {
            Some(native) => native.put(connection.clone()),
            None => self.run(&PUSH, &[connection.into()]),
        }
    }

    /// An override that throws after `parent::pop()` leaves that connection in `dropped`.
    pub fn pop(&self, timeout: Option<f64>, dropped: &mut Option<Connection>) -> Outcome<Connection> {
        let call =
            || self.call_for_object(&POP, whole_seconds(timeout).map(Value::from).as_slice()).map(Connection::new);
        let Some(native) = self.native() else {
            return call();
        };
        if native.is_stock(&POP) {
            return interface::pop(native, timeout);
        }
        channel::tend_channel(native)?;
        let (in_hand, task) = (&native.data().in_hand, current_task());
        let outer = in_hand.borrow_mut().insert(task, None);
        let popped = call();
        let own =
            outer.map_or_else(|| in_hand.borrow_mut().remove(&task), |outer| in_hand.borrow_mut().insert(task, outer));
        *dropped = popped.as_ref().ok().cloned().or(own.flatten());
        let popped = popped.and_then(|popped| channel::tend_channel(native).map(|()| popped))?;
        *dropped = None;
        Ok(popped)
    }

    pub fn is_single(&self) -> bool {
        self.native().is_some_and(|native| native.flavour() == Flavour::Single)
    }

    pub fn has_timer(&self) -> bool {
        self.is_a(&TIMER_SUPPORTED_INTERFACE)
    }

    pub fn start_timer(&self, handler: Value, seconds: i64) -> Outcome {
        self.run(&START_TIMER, &[handler, seconds.into()])
    }

    pub fn stop_timer(&self) -> Outcome {
        if self.has_timer() { self.run(&STOP_TIMER, &[]) } else { Ok(()) }
    }

    /// Whether a `pop()` now could be Swoole's fatal error: userland has a channel, and this is no
    /// coroutine.
    pub fn is_out_of_reach(&self) -> Outcome<bool> {
        Ok((self.stock(&POP).is_none() || self.stock(&COUNT).is_none()) && self.has_channel_outside_coroutine()?)
    }

    /// The same for a `push()`.
    pub fn is_unsafe_to_push(&self) -> Outcome<bool> {
        Ok(self.stock(&PUSH).is_none() && self.has_channel_outside_coroutine()?)
    }

    fn has_channel_outside_coroutine(&self) -> Outcome<bool> {
        fn has_channel(object: &Object, depth: u32) -> bool {
            let mut held = object.declared_values().filter_map(Value::into_object);
            object.is_a(&CHANNEL) || (depth > 0 && held.any(|inner| has_channel(&inner, depth - 1)))
        }
        Ok(CHANNEL.loaded().is_some() && has_channel(self, 2) && !coroutine::is_in_coroutine()?)
    }
}

/// Userland's `pop()` takes whole seconds.
pub fn whole_seconds(timeout: Option<f64>) -> Option<i64> {
    timeout.map(|seconds| seconds.ceil() as i64)
}
