//! `StackInterface`, as userland calls it.

use super::members::COUNT;
use super::object::{Backing, Flavour, NativeStack};
use super::{channel, store, tasks, waiting, waking};
use crate::connection::{Connection, PLACEHOLDER_NAME};
use crate::engine::{NEVER, Refusal, Verdict, Want, deadline_after};
use crate::exceptions::refuse;
use crate::os::clock;
use crate::runtime::coroutine;
use crate::zend::frames::current_task;
use crate::zend::{Field, Object, Outcome, finally};

const CHANNEL_CANCELLED: i64 = -3;

pub fn push(stack: &NativeStack, connection: Connection) -> Outcome {
    let is_placeholder = || connection.class().name().as_bytes() == PLACEHOLDER_NAME.to_bytes();
    let pushed = match stack.backing()? {
        Backing::Own if stack.flavour() == Flavour::Single && is_placeholder() && store::len(stack)? > 0 => Ok(()),
        Backing::Own => stack.put(connection),
        Backing::Spl(stack) => stack.call_named(c"push", &[connection.into()]).map(drop),
        Backing::Channel(channel) => stack.put(connection).and_then(|()| channel::feed(stack, &channel)),
    };
    finally(pushed, || waking::serve(stack))
}

pub fn pop_for_userland(stack: &NativeStack, timeout: Option<f64>) -> Outcome<Connection> {
    let popped = pop(stack, timeout)?;
    let _earlier = stack.data().in_hand.borrow_mut().get_mut(&current_task()).map(|held| held.replace(popped.clone()));
    Ok(popped)
}

pub fn pop(stack: &NativeStack, timeout: Option<f64>) -> Outcome<Connection> {
    if matches!(stack.backing()?, Backing::Spl(_)) && !stack.is_stock(&COUNT) && stack.call_for_int(&COUNT)? == 0 {
        return Err(refuse(Refusal::EmptyStack));
    }
    match (store::try_pop(stack)?, stack.flavour()) {
        (Some(connection), _) => Ok(connection),
        (None, Flavour::Single) => Err(refuse(Refusal::EmptySingleStack)),
        (None, Flavour::Php) => Err(refuse(Refusal::EmptyStack)),
        (None, _) => match stack.backing()? {
            Backing::Channel(channel) if stack.waits_in_channel() => wait_in(stack, &channel, timeout),
            _ => wait_for_push(stack, timeout),
        },
    }
}

/// For userland's own call of `pop()`.
fn wait_for_push(stack: &NativeStack, timeout: Option<f64>) -> Outcome<Connection> {
    if let Some(owner) = stack.owner() {
        return owner.pop(timeout);
    }
    let arrival = clock::monotonic();
    let deadline = deadline_after(timeout.unwrap_or_default(), || arrival);
    let task = tasks::current_task(stack)?.ok_or_else(|| refuse(Refusal::OutsideCoroutine))?;
    loop {
        let waited = waiting::wait(stack, &task, Want::Permit { arrival }, deadline, |_| waking::serve(stack));
        let popped = waited.and_then(|verdict| match verdict {
            Verdict::Granted => store::try_pop(stack),
            Verdict::TimedOut => Err(refuse(Refusal::TimedOut)),
            Verdict::Cancelled => Err(refuse(Refusal::Cancelled)),
        });
        if let Some(connection) = popped.or_else(|thrown| finally(Err(thrown), || waking::serve(stack)))? {
            return Ok(connection);
        }
    }
}

fn wait_in(stack: &NativeStack, channel: &Object, timeout: Option<f64>) -> Outcome<Connection> {
    if channel.is_destructed() || !coroutine::is_in_coroutine()? {
        return Err(refuse(Refusal::OutsideCoroutine));
    }
    let limit = timeout.filter(|seconds| deadline_after(*seconds, || 0) != NEVER);
    let popped = channel.call_named(c"pop", &[limit.map_or(-1.0, |seconds| seconds + coroutine::TIMER_GRAIN).into()]);
    // A signal handler that throws as the wait ends leaves the connection with nobody.
    let handed = stack.data().channel.in_flight.take();
    let popped = popped.or_else(|thrown| finally(Err(thrown), || handed.map_or(Ok(()), |it| push(stack, it))))?;
    if popped.as_bool() != Some(false) {
        return Connection::returned_by("SwooleStack::pop", popped);
    }
    let is_cancelled = Field::of(channel, "errCode").read()?.as_int() == Some(CHANNEL_CANCELLED);
    Err(refuse(if is_cancelled { Refusal::Cancelled } else { Refusal::TimedOut }))
}

pub fn waiting_count(stack: &NativeStack) -> Outcome<i64> {
    let consumers = match stack.backing()? {
        Backing::Channel(channel) => channel::consumers(&channel)?,
        _ => 0,
    };
    Ok(consumers + stack.waiting())
}
