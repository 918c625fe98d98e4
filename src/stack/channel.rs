//! A subclass of `SwooleStack` can see `$channel`, so its idle connections are kept in a real one.
//!
//! Swoole's push and pop are fatal outside a coroutine, a push blocks when the channel is full, and
//! it runs a consumer inside the call. So a connection stays in the stack's line until it can go in.
//! Any call can also end in a task switch or a signal handler's exception, after it has taken effect.

use std::cell::{Cell, RefCell};

use super::store::Backing;
use super::{Flavour, NativeStack, SWOOLE_CHANNEL, WAITING_COUNT};
use crate::connection::Connection;
use crate::engine::{NEVER, Refusal, deadline_after};
use crate::exceptions::{refuse, report_uncaught};
use crate::line::Line;
use crate::peers::CHANNEL;
use crate::runtime::coroutine;
use crate::zend::{Callback, Object, Outcome, check, finally, request, traces};

const CHANNEL_CANCELLED: i64 = -3;

#[derive(Default)]
pub struct State {
    /// What was pushed and is still in the channel, for when the channel cannot be asked for it.
    mirror: RefCell<Line<Connection>>,
    /// Rises at each push and pop, which shows that another task ran during a question.
    moves: Cell<u64>,
    is_hand_off_due: Cell<bool>,
    /// What a push is giving to a consumer, until that one runs.
    in_flight: RefCell<Option<Connection>>,
}

traces!(State { mirror });

pub fn consumers(channel: &Object) -> Outcome<i64> {
    if channel.is_destructed() {
        return Ok(0);
    }
    let count = channel.call_named(c"stats", &[])?.entry("consumer_num");
    Ok(count.and_then(|count| count.as_int()).unwrap_or_default())
}

impl NativeStack {
    /// An overridden `waitingCount()` may ask the channel, so that is where callers must wait.
    pub(super) fn waits_in_channel(&self) -> bool {
        self.flavour() == Flavour::Swoole
            && !self.is_stock(&WAITING_COUNT)
            && self.stored(&SWOOLE_CHANNEL).is_some_and(|channel| !channel.is_null())
    }

    pub(super) fn wait_in(&self, channel: &Object, timeout: Option<f64>) -> Outcome<Connection> {
        if channel.is_destructed() || !coroutine::is_in_coroutine()? {
            return Err(refuse(Refusal::OutsideCoroutine));
        }
        let limit = timeout.filter(|seconds| deadline_after(*seconds, || 0) != NEVER);
        let popped =
            channel.call_named(c"pop", &[limit.map_or(-1.0, |seconds| seconds + coroutine::TIMER_GRAIN).into()]);
        // A signal handler that throws as the wait ends leaves the connection with nobody.
        let handed = self.data().channel.in_flight.take();
        let popped = popped.or_else(|thrown| finally(Err(thrown), || handed.map_or(Ok(()), |it| self.push(it))))?;
        if popped.as_bool() != Some(false) {
            return Connection::returned_by("SwooleStack::pop", popped);
        }
        let is_cancelled = channel.field_named("errCode").read()?.as_int() == Some(CHANNEL_CANCELLED);
        Err(refuse(if is_cancelled { Refusal::Cancelled } else { Refusal::TimedOut }))
    }

    /// Brings the channel up to date, for userland code that uses it directly.
    pub(super) fn tend_channel(&self) -> Outcome {
        match self.backing()? {
            Backing::Channel(channel) => self.feed(&channel).and_then(|()| self.measure(&channel).map(drop)),
            _ => Ok(()),
        }
    }

    pub(super) fn len_with_channel(&self, channel: &Object) -> Outcome<i64> {
        self.steadily(|| Ok(self.unpromised(channel)? + self.measure(channel)?))
    }

    pub(super) fn take_from_channel(&self, channel: &Object) -> Outcome<Option<Connection>> {
        let can_pop = !channel.is_destructed() && coroutine::is_in_coroutine()?;
        let (in_line, length) = self.steadily(|| Ok((self.unpromised(channel)?, self.measure(channel)?)))?;
        if self.data().is_lifo.get() && can_pop && in_line + length > 0 {
            return self.take_last(channel, if in_line > 0 { 0 } else { length });
        }
        if length > 0 && can_pop {
            return self.pop_channel(channel, length);
        }
        if (length > 0 && self.evacuate(channel, length)?) || in_line > 0 { self.take() } else { Ok(None) }
    }

    /// A channel gives up only its oldest, so `length` connections go round by way of the line.
    fn take_last(&self, channel: &Object, length: i64) -> Outcome<Option<Connection>> {
        for _ in 0..length {
            let left = self.measure(channel)?;
            if let Some(connection) = if left > 0 { self.pop_channel(channel, left)? } else { None } {
                self.put(connection)?;
            }
        }
        self.take()
    }

    fn pop_channel(&self, channel: &Object, length: i64) -> Outcome<Option<Connection>> {
        let mirror = &self.data().channel.mirror;
        let is_mirrored = self.mirrored() == length;
        let expected = is_mirrored.then(|| mirror.borrow_mut().pop_front()).flatten();
        self.note_move();
        let popped = channel.call_named(c"pop", &[coroutine::TIMER_GRAIN.into()]).inspect_err(|_| {
            expected.into_iter().for_each(|connection| self.put_first(connection));
        })?;
        if popped.as_bool() == Some(false) {
            return Ok(None);
        }
        Connection::returned_by("SwooleStack::pop", popped).map(Some)
    }

    /// Asks again until no other task has moved a connection meanwhile.
    fn steadily<T>(&self, ask: impl Fn() -> Outcome<T>) -> Outcome<T> {
        let state = || (self.data().channel.moves.get(), self.line_len());
        loop {
            let before = state();
            let answer = ask()?;
            if state() == before {
                return Ok(answer);
            }
        }
    }

    fn note_move(&self) {
        self.data().channel.moves.update(|moves| moves + 1);
    }

    fn mirrored(&self) -> i64 {
        self.data().channel.mirror.borrow().len().into()
    }

    fn put_first(&self, connection: Connection) {
        self.data().line.borrow_mut().insert_before(connection, |_| true);
    }

    /// Connections in the line, beyond those that the channel's consumers are about to get.
    fn unpromised(&self, channel: &Object) -> Outcome<i64> {
        Ok(if self.line_len() == 0 { 0 } else { (-consumers(channel)? + self.line_len()).max(0) })
    }

    /// The channel's length. The mirror lets go of whatever has left it.
    fn measure(&self, channel: &Object) -> Outcome<i64> {
        if channel.is_destructed() {
            return Ok(self.mirrored());
        }
        let length = self.steadily(|| Ok(channel.call_named(c"length", &[])?.as_int().unwrap_or_default().max(0)))?;
        let surplus = self.mirrored() - length;
        let _gone: Vec<_> = (0..surplus).map(|_| self.data().channel.mirror.borrow_mut().pop_front()).collect();
        Ok(length)
    }

    /// Moves connections from the line into the channel while that is safe.
    pub(super) fn feed(&self, channel: &Object) -> Outcome {
        self.feed_consumers(channel, false)
    }

    fn feed_consumers(&self, channel: &Object, may_wake: bool) -> Outcome {
        let mirror = &self.data().channel.mirror;
        while self.line_len() > 0 && !channel.is_destructed() {
            let (is_awaited, has_room) = self.steadily(|| {
                let has_room =
                    coroutine::is_in_coroutine()? && channel.call_named(c"isfull", &[])?.as_bool() == Some(false);
                Ok((consumers(channel)? > 0, has_room))
            })?;
            if is_awaited && !may_wake {
                return self.hand_off_later();
            }
            let Some(connection) = has_room.then(|| self.data().line.borrow_mut().pop_front()).flatten() else {
                break;
            };
            let place = (!is_awaited).then(|| mirror.borrow_mut().push_back(connection.clone()));
            self.note_move();
            let _none = self.data().channel.in_flight.replace(is_awaited.then(|| connection.clone()));
            let pushed = channel.call_named(c"push", &[(&connection).into(), coroutine::TIMER_GRAIN.into()]);
            let _untaken = self.data().channel.in_flight.take();
            if pushed?.as_bool() != Some(true) {
                let _refused = place.and_then(|place| mirror.borrow_mut().remove(place));
                self.put_first(connection);
                break;
            }
        }
        Ok(())
    }

    /// Only an overridden `pop()` or `waitingCount()` makes anybody wait in the channel.
    fn hand_off_later(&self) -> Outcome {
        fn hand_off(stack: &NativeStack) -> Outcome {
            let channel = stack.optional_object(&SWOOLE_CHANNEL)?;
            // The push may be the last to hold a connection, whose destructor may throw.
            channel.map_or(Ok(()), |channel| stack.feed_consumers(&channel, true)).and_then(|()| check())
        }
        if request::is_tearing_down() || self.data().channel.is_hand_off_due.replace(true) {
            return Ok(());
        }
        self.defer(self.callback(|stack| {
            stack.data().channel.is_hand_off_due.set(false);
            let task: Callback = stack.callback(|stack| hand_off(stack).or_else(report_uncaught))?;
            if coroutine::is_in_coroutine()? {
                task.call_closure(&[]).map(drop)
            } else {
                coroutine::spawn(task).map(drop)
            }
        })?)
    }

    /// Takes the connections back from a channel that cannot be popped, and leaves an empty one.
    fn evacuate(&self, channel: &Object, length: i64) -> Outcome<bool> {
        if length > self.mirrored() {
            return Ok(false);
        }
        if !channel.is_destructed() {
            let capacity = channel.field_named("capacity").read()?;
            self.set(&SWOOLE_CHANNEL, CHANNEL.construct(&[capacity])?)?;
        }
        let mut mirror = self.data().channel.mirror.take();
        std::iter::from_fn(|| mirror.pop_back()).for_each(|connection| self.put_first(connection));
        Ok(true)
    }
}
