//! The pool's exceptions.

mod catching;

pub use catching::*;

use crate::engine::{Refusal, seconds_between};
use crate::zend::declare::{
    Access, Class, FLOAT, Initial, Interned, Kind, Property, RUNTIME_EXCEPTION, class, property,
};
use crate::zend::{Field, Object, Thrown, rethrow};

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
                made.and_then(|exception| Field::of(&exception, "retryAfter").write(seconds).map(|()| exception));
            made.map_or_else(|thrown| thrown, rethrow)
        }
        _ => POOL_EXCEPTION.throw(refusal),
    }
}
