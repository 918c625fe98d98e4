//! The pool's exceptions, and telling an error from the end of a task.

use crate::engine::{Refusal, seconds_between};
use crate::error_log;
use crate::zend::declare::{
    Access, Class, FLOAT, Initial, Interned, Kind, Property, RUNTIME_EXCEPTION, class, property,
};
use crate::zend::{Object, Outcome, Text, Thrown, catch, check, discard, finally, rethrow};

pub static POOL_EXCEPTION: Class = Class {
    parent: Some(&RUNTIME_EXCEPTION),
    ..class(Kind::Concrete, c"Windwalker\\Pool\\Exception\\ConnectionPoolException")
};

pub static WAIT_TIMEOUT_EXCEPTION: Class = Class {
    parent: Some(&POOL_EXCEPTION),
    ..class(Kind::Concrete, c"Windwalker\\Pool\\Exception\\WaitTimeoutException")
};

/// It follows the seven properties of every exception.
static RETRY_AFTER: Property = {
    static NAME: Interned = Interned::unset();
    property(Access::Public, c"retryAfter", FLOAT, Initial::Float(0.0)).numbered(7, &NAME)
};

pub static UNAVAILABLE_EXCEPTION: Class = Class {
    parent: Some(&POOL_EXCEPTION),
    properties: &[&RETRY_AFTER],
    ..class(Kind::Concrete, c"Windwalker\\Pool\\Exception\\PoolUnavailableException")
};

#[cold]
pub fn refuse(refusal: Refusal) -> Thrown {
    refuse_after(refusal, None)
}

/// `last_failure` is for an open breaker's refusal.
pub fn refuse_after(refusal: Refusal, last_failure: Option<Object>) -> Thrown {
    match refusal {
        Refusal::TimedOut
        | Refusal::DriverTimedOut
        | Refusal::NoneFree
        | Refusal::NestedOnHost
        | Refusal::Cancelled => WAIT_TIMEOUT_EXCEPTION.throw(refusal),
        Refusal::Unavailable { retry_after } => {
            let made = UNAVAILABLE_EXCEPTION.construct(&[refusal.to_string().into(), 0.into(), last_failure.into()]);
            let seconds = seconds_between(0, retry_after).into();
            let made =
                made.and_then(|exception| exception.field_named("retryAfter").write(seconds).map(|()| exception));
            made.map_or_else(|thrown| thrown, rethrow)
        }
        _ => POOL_EXCEPTION.throw(refusal),
    }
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
    exception.ends_task() || is_cancelled_wait(exception)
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
        if let Err(thrown) = step(item) {
            let error = catch_error(thrown)?;
            if error.wraps_end_of_task() {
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
    if exception.ends_task() && !exception.is_time_limit() { Err(rethrow(exception)) } else { Ok(exception) }
}
