use crate::engine::Refusal;
use crate::zend::declare::{Class, Kind, RUNTIME_EXCEPTION, class};
use crate::zend::{Object, Outcome, Text, Thrown};

pub static POOL_EXCEPTION: Class = Class {
    parent: Some(&RUNTIME_EXCEPTION),
    ..class(Kind::Concrete, c"Windwalker\\Pool\\Exception\\ConnectionPoolException")
};

pub static WAIT_TIMEOUT_EXCEPTION: Class = Class {
    parent: Some(&POOL_EXCEPTION),
    ..class(Kind::Concrete, c"Windwalker\\Pool\\Exception\\WaitTimeoutException")
};

#[cold]
pub fn refuse(refusal: Refusal) -> Thrown {
    match refusal {
        Refusal::TimedOut | Refusal::Cancelled => WAIT_TIMEOUT_EXCEPTION.throw(refusal),
        _ => POOL_EXCEPTION.throw(refusal),
    }
}

pub fn message_of(exception: &Object) -> Outcome<Text> {
    Text::cast(&exception.call_named(c"getmessage", &[])?)
}

/// A cancelled wait has the same class as one that timed out, so that the same `catch` takes it.
pub fn is_timeout(exception: &Object) -> Outcome<bool> {
    Ok(exception.is_a(&WAIT_TIMEOUT_EXCEPTION)
        && message_of(exception)?.as_bytes() != Refusal::Cancelled.to_string().as_bytes())
}
