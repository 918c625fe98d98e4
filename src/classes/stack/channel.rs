//! A `SwooleStack` that has a real channel, as a subclass does.
//!
//! Swoole's push and pop are fatal outside a coroutine, a push blocks when the channel is full, and
//! it runs a waiter inside the call. So a connection stays in the stack's line until it can go in.

use std::cell::{Cell, RefCell};

use super::{Flavour, NativeStack, SWOOLE_CHANNEL, swoole};
use crate::classes::connection::Connection;
use crate::classes::exceptions::refuse;
use crate::classes::peers::{CHANNEL, COROUTINE};
use crate::engine::{Deadline, Line, Refusal};
use crate::zend::declare::THROWABLE;
use crate::zend::{Callback, Object, Outcome, Tracer, request, rethrow};

#[derive(Default)]
pub struct State {
    /// What was pushed and is still in the channel, for when the channel cannot be asked for it.
    mirror: RefCell<Line<Connection>>,
    /// Consumers that wait inside the stock `pop()`, which can tell an error from a connection.
    stock_consumers: Cell<i64>,
    is_hand_off_due: Cell<bool>,
}

impl State {
    pub fn trace(&self, tracer: &mut Tracer) {
        self.mirror.borrow().iter().for_each(|connection| tracer.visit(connection));
    }
}

pub fn consumers(channel: &Object) -> Outcome<i64> {
    if channel.is_destructed() {
        return Ok(0);
    }
    let count = channel.call_named(c"stats", &[])?.entry("consumer_num");
    Ok(count.and_then(|count| count.as_int()).unwrap_or_default())
}

impl NativeStack {
    pub(super) fn push_to_channel(&self, channel: &Object, connection: Connection) -> Outcome {
        self.put(connection)?;
        self.feed(channel, false)
    }

    pub(super) fn count_with_channel(&self, channel: &Object) -> Outcome<i64> {
        self.feed(channel, false)?;
        Ok(self.measure(channel)? + self.unpromised(channel)?)
    }

    pub(super) fn pop_from_channel(&self, channel: &Object, timeout: Option<f64>) -> Outcome<Connection> {
        let can_pop = !channel.is_destructed() && swoole::is_in_coroutine()?;
        let length = self.measure(channel)?;
        if length > 0 && !can_pop {
            self.evacuate(channel, length)?;
        }
        if (length == 0 || !can_pop) && self.unpromised(channel)? > 0 {
            return self.take();
        }
        if !can_pop {
            return Err(refuse(Refusal::OutsideCoroutine));
        }

        let seconds = Deadline::after(timeout.unwrap_or_default(), || 0.0).remaining(|| 0.0);
        let waiting = &self.data().channel.stock_consumers;
        waiting.update(|count| count + 1);
        let popped = swoole::pop(channel, seconds.unwrap_or_default());
        waiting.update(|count| count - 1);
        let popped = popped?.map_err(refuse)?;
        self.measure(channel)?;
        match popped.as_object() {
            Some(error) if error.is_a(&THROWABLE) => Err(rethrow(error.clone())),
            _ => Connection::returned_by("SwooleStack::pop", popped),
        }
    }

    pub(super) fn fail_first_consumer(&self, error: &Object) -> Outcome<bool> {
        let waiting = self.data().channel.stock_consumers.get();
        if self.flavour() != Flavour::Swoole || waiting == 0 || !swoole::is_in_coroutine()? {
            return Ok(false);
        }
        match self.optional_object(&SWOOLE_CHANNEL)? {
            Some(channel) if consumers(&channel)? == waiting => {
                channel.call_named(c"push", &[error.into()]).map(|_| true)
            }
            _ => Ok(false),
        }
    }

    /// Connections in the line, beyond those that the channel's consumers are about to get.
    fn unpromised(&self, channel: &Object) -> Outcome<i64> {
        match self.len()? {
            0 => Ok(0),
            _ => Ok((-consumers(channel)? + self.len()?).max(0)),
        }
    }

    /// The channel's length. The mirror lets go of whatever has left it.
    fn measure(&self, channel: &Object) -> Outcome<i64> {
        let mirror = &self.data().channel.mirror;
        let mirrored = || i64::from(mirror.borrow().len());
        if channel.is_destructed() {
            return Ok(mirrored());
        }
        let length = channel.call_named(c"length", &[])?.as_int().unwrap_or_default().max(0);
        while mirrored() > length {
            let _gone = mirror.borrow_mut().pop_front();
        }
        Ok(length)
    }

    /// Moves connections from the line into the channel while that is safe.
    fn feed(&self, channel: &Object, may_wake: bool) -> Outcome {
        let (line, mirror) = (&self.data().line, &self.data().channel.mirror);
        while self.len()? > 0 && !channel.is_destructed() {
            if !may_wake && consumers(channel)? > 0 {
                return self.hand_off_later();
            }
            if !swoole::is_in_coroutine()? || channel.call_named(c"isfull", &[])?.as_bool() != Some(false) {
                break;
            }
            let connection = self.take()?;
            mirror.borrow_mut().push_back(connection.clone());
            if channel.call_named(c"push", &[(&connection).into()])?.as_bool() != Some(true) {
                let _refused = mirror.borrow_mut().pop_back();
                line.borrow_mut().insert_before(connection, |_| true);
                break;
            }
            self.measure(channel)?;
        }
        Ok(())
    }

    fn hand_off_later(&self) -> Outcome {
        fn hand_off(object: &Object, _: u64) -> Outcome {
            let stack: &NativeStack = object.as_native().expect("deferred by a stack");
            stack.data().channel.is_hand_off_due.set(false);
            if !swoole::is_in_coroutine()? {
                return COROUTINE.call_named(c"create", &[Callback::closure(hand_off, object, 0)?]).map(drop);
            }
            stack.optional_object(&SWOOLE_CHANNEL)?.map_or(Ok(()), |channel| stack.feed(&channel, true))
        }
        if request::is_tearing_down() || self.data().channel.is_hand_off_due.replace(true) {
            return Ok(());
        }
        swoole::defer(hand_off, self)
    }

    /// Takes the connections back from a channel that cannot be popped, and leaves an empty one.
    fn evacuate(&self, channel: &Object, length: i64) -> Outcome {
        let (line, mirror) = (&self.data().line, &self.data().channel.mirror);
        if length > mirror.borrow().len().into() {
            return Ok(());
        }
        if !channel.is_destructed() {
            let capacity = channel.field_named("capacity").read()?;
            self.set(&SWOOLE_CHANNEL, CHANNEL.construct(&[capacity])?)?;
        }
        while let Some(connection) = mirror.borrow_mut().pop_back() {
            line.borrow_mut().insert_before(connection, |_| true);
        }
        Ok(())
    }
}
