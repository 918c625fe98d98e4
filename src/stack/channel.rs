//! A subclass of `SwooleStack` can see `$channel`, so its idle connections are kept in a real one.
//!
//! Swoole's push and pop are fatal outside a coroutine, a push blocks when the channel is full, and
//! it runs a consumer inside the call. So a connection stays in the stack's list until it can go in.
//! Any call can also end in a task switch or a signal handler's exception, after it has taken effect.

use super::object::{Backing, NativeStack, SWOOLE_CHANNEL};
use super::swoole;
use crate::connection::Connection;
use crate::exceptions::report_uncaught;
use crate::peers::CHANNEL;
use crate::runtime::coroutine;
use crate::zend::{Callback, Field, Object, Outcome, request};

pub fn consumers(channel: &Object) -> Outcome<i64> {
    if channel.is_destructed() {
        return Ok(0);
    }
    let count = channel.call_named(c"stats", &[])?.entry("consumer_num");
    Ok(count.and_then(|count| count.as_int()).unwrap_or_default())
}

/// Brings the channel up to date, for userland code that uses it directly.
pub fn tend_channel(stack: &NativeStack) -> Outcome {
    match stack.backing()? {
        Backing::Channel(channel) => feed(stack, &channel).and_then(|()| measure(stack, &channel).map(drop)),
        _ => Ok(()),
    }
}

pub fn len_with_channel(stack: &NativeStack, channel: &Object) -> Outcome<i64> {
    steadily(stack, || Ok(unpromised(stack, channel)? + measure(stack, channel)?))
}

pub fn take_from_channel(stack: &NativeStack, channel: &Object) -> Outcome<Option<Connection>> {
    let can_pop = !channel.is_destructed() && coroutine::is_in_coroutine()?;
    let (in_list, length) = steadily(stack, || Ok((unpromised(stack, channel)?, measure(stack, channel)?)))?;
    if stack.data().is_lifo.get() && can_pop && in_list + length > 0 {
        return take_last(stack, channel, if in_list > 0 { 0 } else { length });
    }
    if length > 0 && can_pop {
        return pop_channel(stack, channel, length);
    }
    if (length > 0 && evacuate(stack, channel, length)?) || in_list > 0 { stack.take() } else { Ok(None) }
}

/// A channel gives up only its oldest, so `length` connections go round by way of the list.
fn take_last(stack: &NativeStack, channel: &Object, length: i64) -> Outcome<Option<Connection>> {
    for _ in 0..length {
        let left = measure(stack, channel)?;
        if let Some(connection) = if left > 0 { pop_channel(stack, channel, left)? } else { None } {
            stack.put(connection)?;
        }
    }
    stack.take()
}

fn pop_channel(stack: &NativeStack, channel: &Object, length: i64) -> Outcome<Option<Connection>> {
    let mirror = &stack.data().channel.mirror;
    let is_mirrored = mirrored(stack) == length;
    let expected = is_mirrored.then(|| mirror.borrow_mut().pop_front()).flatten();
    note_move(stack);
    let popped = channel.call_named(c"pop", &[coroutine::TIMER_GRAIN.into()]).inspect_err(|_| {
        expected.into_iter().for_each(|connection| put_first(stack, connection));
    })?;
    if popped.as_bool() == Some(false) {
        return Ok(None);
    }
    Connection::returned_by("SwooleStack::pop", popped).map(Some)
}

/// Asks again until no other task has moved a connection meanwhile.
fn steadily<T>(stack: &NativeStack, ask: impl Fn() -> Outcome<T>) -> Outcome<T> {
    let state = || (stack.data().channel.moves.get(), stack.list_len());
    loop {
        let before = state();
        let answer = ask()?;
        if state() == before {
            return Ok(answer);
        }
    }
}

fn note_move(stack: &NativeStack) {
    stack.data().channel.moves.update(|moves| moves + 1);
}

fn mirrored(stack: &NativeStack) -> i64 {
    stack.data().channel.mirror.borrow().len() as i64
}

fn put_first(stack: &NativeStack, connection: Connection) {
    stack.data().list.borrow_mut().push(connection, false);
}

/// Connections in the list, beyond those that the channel's consumers are about to get.
fn unpromised(stack: &NativeStack, channel: &Object) -> Outcome<i64> {
    Ok(if stack.list_len() == 0 { 0 } else { (-consumers(channel)? + stack.list_len()).max(0) })
}

/// The channel's length. The mirror lets go of whatever has left it.
fn measure(stack: &NativeStack, channel: &Object) -> Outcome<i64> {
    if channel.is_destructed() {
        return Ok(mirrored(stack));
    }
    let length = steadily(stack, || Ok(channel.call_named(c"length", &[])?.as_int().unwrap_or_default().max(0)))?;
    let surplus = mirrored(stack) - length;
    let _gone: Vec<_> = (0..surplus).map(|_| stack.data().channel.mirror.borrow_mut().pop_front()).collect();
    Ok(length)
}

/// Moves connections from the list into the channel while that is safe.
pub fn feed(stack: &NativeStack, channel: &Object) -> Outcome {
    feed_consumers(stack, channel, false)
}

fn feed_consumers(stack: &NativeStack, channel: &Object, may_wake: bool) -> Outcome {
    let mirror = &stack.data().channel.mirror;
    while stack.list_len() > 0 && !channel.is_destructed() {
        let (is_awaited, has_room) = steadily(stack, || {
            let has_room =
                coroutine::is_in_coroutine()? && channel.call_named(c"isfull", &[])?.as_bool() == Some(false);
            Ok((consumers(channel)? > 0, has_room))
        })?;
        if is_awaited && !may_wake {
            return hand_off_later(stack);
        }
        let Some(connection) = has_room.then(|| stack.data().list.borrow_mut().pop(false)).flatten() else {
            break;
        };
        mirror.borrow_mut().extend((!is_awaited).then(|| connection.clone()));
        note_move(stack);
        let _none = stack.data().channel.in_flight.replace(is_awaited.then(|| connection.clone()));
        let pushed = channel.call_named(c"push", &[(&connection).into(), coroutine::TIMER_GRAIN.into()]);
        let _untaken = stack.data().channel.in_flight.take();
        if pushed?.as_bool() != Some(true) {
            let index = mirror.borrow().iter().rposition(|other| **other == *connection);
            let _refused = index.and_then(|index| mirror.borrow_mut().remove(index));
            put_first(stack, connection);
            break;
        }
    }
    Ok(())
}

/// Only an overridden `pop()` or `waitingCount()` makes anybody wait in the channel.
fn hand_off_later(stack: &NativeStack) -> Outcome {
    fn hand_off(stack: &NativeStack) -> Outcome {
        let Some(channel) = stack.optional_object(&SWOOLE_CHANNEL)? else { return Ok(()) };
        // This may be the last to hold a connection, whose destructor may throw while others still wait.
        feed_consumers(stack, &channel, true).map_err(|thrown| thrown.after(|| feed(stack, &channel)))
    }
    if request::is_tearing_down() || stack.data().channel.is_hand_off_due.replace(true) {
        return Ok(());
    }
    swoole::defer(
        stack,
        Callback::on(stack, |stack| {
            stack.data().channel.is_hand_off_due.set(false);
            let task = Callback::on(stack, |stack| report_uncaught(hand_off(stack)))?;
            if coroutine::is_in_coroutine()? {
                task.call_closure(&[]).map(drop)
            } else {
                coroutine::spawn(task).map(drop)
            }
        })?,
    )
}

/// Takes the connections back from a channel that cannot be popped, and leaves an empty one.
fn evacuate(stack: &NativeStack, channel: &Object, length: i64) -> Outcome<bool> {
    if length > mirrored(stack) {
        return Ok(false);
    }
    if !channel.is_destructed() {
        let capacity = Field::of(channel, "capacity").read()?;
        stack.set(&SWOOLE_CHANNEL, CHANNEL.construct(&[capacity])?)?;
    }
    stack.data().channel.mirror.take().into_iter().rev().for_each(|connection| put_first(stack, connection));
    Ok(true)
}
