//! Telling an error, which may be caught, from the end of a task.

use super::WAIT_TIMEOUT_EXCEPTION;
use crate::engine::Refusal;
use crate::error_log;
use crate::peers::{AMP_CANCELLED, AMP_TIMED_OUT, SWOOLE_CANCELLED, SWOOLE_EXIT, SWOOLE_TIME_LIMIT};
use crate::zend::{Object, Outcome, Text, Thrown, catch, check, discard, finally, rethrow};

/// Whether this exception is how an event loop ends a task, or stands for `exit()` in one.
fn ends_task(exception: &Object) -> bool {
    [&SWOOLE_EXIT, &SWOOLE_CANCELLED, &SWOOLE_TIME_LIMIT, &AMP_CANCELLED].iter().any(|class| exception.is_a(class))
}

/// A destructor that throws during a cancellation makes that the `previous` of its own exception.
/// So does a driver that gives up on a connect, but Amp then names the time-out as the cause.
pub fn wraps_end_of_task(exception: &Object) -> bool {
    const PREVIOUS: usize = 6;
    let previous = |exception: &Object| exception.declared_values().nth(PREVIOUS)?.as_object().cloned();
    let mut chain = std::iter::successors(Some(exception.clone()), previous).take(64);
    ends_task(exception) || (chain.any(|it| ends_task(&it)) && !chain.any(|it| it.is_a(&AMP_TIMED_OUT)))
}

pub fn message_of(exception: &Object) -> Outcome<Text> {
    Text::cast(&exception.call_named(c"getmessage", &[])?)
}

/// A cancelled wait has the same class as one that timed out, so that the same `catch` takes it.
fn is_cancelled_wait(exception: &Object) -> bool {
    // The message is the first property of every exception.
    let message = || exception.declared_values().next().and_then(|message| Some(message.as_text()?.to_string()));
    exception.is_a(&WAIT_TIMEOUT_EXCEPTION) && message() == Some(Refusal::Cancelled.to_string())
}

pub fn is_timeout(exception: &Object) -> bool {
    exception.is_a(&WAIT_TIMEOUT_EXCEPTION) && !is_cancelled_wait(exception)
}

pub fn is_cancellation(exception: &Object) -> bool {
    ends_task(exception) || is_cancelled_wait(exception)
}

/// Catches what may be logged and forgotten. A cancellation or an `exit()` goes on.
pub fn catch_error(thrown: Thrown) -> Outcome<Object> {
    let exception = catch(thrown)?;
    if is_cancellation(&exception) { Err(rethrow(exception)) } else { Ok(exception) }
}

/// Runs `step` for every item, whatever errors it throws. The first one is thrown at the end.
pub fn for_all_until_cancelled<T>(items: impl IntoIterator<Item = T>, mut step: impl FnMut(T) -> Outcome) -> Outcome {
    let mut first = None;
    for item in items {
        if let Err(thrown) = step(item).and_then(|()| check()) {
            let error = catch_error(thrown)?;
            if wraps_end_of_task(&error) {
                return Err(rethrow(error));
            }
            first.get_or_insert(error);
        }
    }
    first.map_or(Ok(()), |error| Err(rethrow(error)))
}

/// For a task of the extension's own, where nobody could catch an error: it goes to PHP's error log.
/// Work that has gone well may have dropped an object last, whose destructor has thrown.
pub fn report_uncaught(outcome: Outcome) -> Outcome {
    let Err(thrown) = outcome.and_then(|()| check()) else { return Ok(()) };
    let error = catch_at_end_of_task(thrown)?;
    let log = |message| error_log::write(&format!("Error in a background task: {}: {message}", error.class()));
    let logged = if is_cancelled_wait(&error) { Ok(()) } else { message_of(&error).map(log) };
    finally(logged, || discard(error)).or_else(|thrown| catch_at_end_of_task(thrown).map(drop))
}

/// A cancelled wait or a time limit has done its work there, and would only end the process.
fn catch_at_end_of_task(thrown: Thrown) -> Outcome<Object> {
    let exception = catch(thrown)?;
    if ends_task(&exception) && !exception.is_a(&SWOOLE_TIME_LIMIT) { Err(rethrow(exception)) } else { Ok(exception) }
}
