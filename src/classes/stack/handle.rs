//! Any stack, as the pool uses it. A method is called only if userland defines it.

use super::{COUNT, Flavour, NativeStack, POP, PUSH, START_TIMER, STOP_TIMER, SWOOLE_CHANNEL};
use super::{StackData, TIMER_SUPPORTED_INTERFACE, WAITING_COUNT, swoole};
use crate::classes::connection::Connection;
use crate::classes::exceptions::refuse;
use crate::classes::peers::CHANNEL;
use crate::engine::{Place, Refusal};
use crate::zend::hint::likely;
use crate::zend::{Handle, Object, Outcome, Value, catch};

pub type Stack = Handle<StackData>;

impl Stack {
    /// The stack, if userland has no hand in it, so that the pool may reach inside.
    #[inline(always)]
    pub fn transparent(&self) -> Option<&NativeStack> {
        self.native().filter(|native| likely(native.data().is_transparent.get()))
    }

    /// Whether anybody is in the native wait queue, or has been woken from it and not run yet.
    #[inline(always)]
    pub fn has_queue(&self) -> bool {
        self.native().is_some_and(NativeStack::is_queue_in_use)
    }

    #[inline(always)]
    pub fn count(&self) -> Outcome<i64> {
        match self.transparent() {
            Some(native) => native.available(),
            None => self.call_for_int(&COUNT),
        }
    }

    /// What the stack has to give, whether or not it is promised to a waiter.
    #[inline(always)]
    pub fn supply(&self) -> Outcome<i64> {
        match self.transparent() {
            Some(native) => native.len(),
            None => self.call_for_int(&COUNT),
        }
    }

    pub fn waiting_count(&self) -> Outcome<i64> {
        match self.stock(&WAITING_COUNT) {
            Some(native) => native.waiting_count(),
            None => self.call_for_int(&WAITING_COUNT),
        }
    }

    /// Wakes no waiter of a transparent stack: the pool knows better who can be served.
    #[inline(always)]
    pub fn push(&self, connection: &Connection) -> Outcome<Place> {
        match self.transparent() {
            Some(native) => native.put(connection.clone()),
            None => self.run(&PUSH, &[connection.into()]).map(|()| Place::NOWHERE),
        }
    }

    #[inline(always)]
    pub fn pop_if_any(&self, timeout: Option<f64>) -> Outcome<Option<Connection>> {
        match self.transparent() {
            Some(native) => native.take_unpromised(),
            None if self.call_for_int(&COUNT)? == 0 => Ok(None),
            None => self.pop(timeout).map(Some),
        }
    }

    #[inline(always)]
    pub fn is_full(&self, max_size: i64, stale: i64) -> Outcome<bool> {
        let (held, is_single) = match self.transparent() {
            Some(native) => (native.len()?, native.flavour() == Flavour::Single),
            None => (self.supply()?.saturating_sub(stale), self.is_single()),
        };
        Ok(held >= if is_single { max_size.min(1) } else { max_size })
    }

    #[inline(never)]
    pub fn pop(&self, timeout: Option<f64>) -> Outcome<Connection> {
        match self.stock(&POP) {
            Some(native) => native.pop(timeout),
            None => self.call_for_object(&POP, whole_seconds(timeout).as_slice()).map(Connection::new),
        }
    }

    #[inline(always)]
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

    /// Makes the first waiter throw. False if there is none, or the stack has no way to.
    pub fn fail_first_waiter(&self, error: &Object) -> Outcome<bool> {
        match self.native() {
            Some(native) => Ok(native.fail_first(error)? || native.fail_first_consumer(error)?),
            None => Ok(false),
        }
    }

    /// Ends every wait, where the stack has a way to.
    pub fn dismiss_waiters(&self) -> Outcome {
        let Some(native) = self.native() else {
            return Ok(());
        };
        while native.has_waiters() {
            native.fail_first(&catch(refuse(Refusal::ShutDown))?)?;
        }
        if native.flavour() == Flavour::Swoole
            && let Some(channel) = native.optional_object(&SWOOLE_CHANNEL)?
        {
            swoole::close(&channel)?;
        }
        Ok(())
    }

    /// Whether a `pop()` now could be Swoole's fatal error: userland has a channel, and this is no
    /// coroutine.
    pub fn is_out_of_reach(&self) -> Outcome<bool> {
        fn has_channel(object: &Object, depth: u32) -> bool {
            let mut held = object.declared_values().filter_map(Value::into_object);
            object.is_a(&CHANNEL) || (depth > 0 && held.any(|inner| has_channel(&inner, depth - 1)))
        }
        let is_userland = self.stock(&POP).is_none() || self.stock(&COUNT).is_none();
        Ok(is_userland && CHANNEL.loaded().is_some() && has_channel(self, 2) && !swoole::is_in_coroutine()?)
    }
}

/// Userland's `pop()` takes whole seconds.
pub fn whole_seconds(timeout: Option<f64>) -> Option<Value> {
    timeout.map(|seconds| (seconds.ceil() as i64).into())
}
