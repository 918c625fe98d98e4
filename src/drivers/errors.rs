//! What becomes of a driver's exceptions.

use crate::exceptions::{catch_error, is_cancellation, message_of};
use crate::peers::{MYSQLI_EXCEPTION, PDO_EXCEPTION};
use crate::zend::declare::{ERROR, EXCEPTION};
use crate::zend::{Array, Field, Object, Outcome, Text, Thrown, Value, catch, rethrow};

/// The exception and those before it. Reflection can tie them into a ring.
fn chain(exception: &Object) -> Outcome<Vec<Object>> {
    let (mut chain, mut next) = (Vec::new(), Some(exception.clone()));
    while let Some(exception) = next.filter(|next| !chain.contains(next)) {
        next = exception.call_named(c"getprevious", &[])?.into_object();
        chain.push(exception);
    }
    Ok(chain)
}

/// As `catch_error`. A driver that is cancelled throws an error of its own on top of the cancellation.
pub fn catch_failure(thrown: Thrown) -> Outcome<Object> {
    let error = catch_error(thrown)?;
    let cancellation = chain(&error)?.into_iter().find(is_cancellation);
    cancellation.map_or(Ok(error), |cancellation| Err(rethrow(cancellation)))
}

/// Throws again, and a cancellation as itself.
pub fn unmasked(thrown: Thrown) -> Thrown {
    catch_failure(thrown).map_or_else(|thrown| thrown, rethrow)
}

/// Whether it succeeded.
pub fn forgive(outcome: Outcome) -> Outcome<bool> {
    outcome.map(|()| true).or_else(|thrown| catch_failure(thrown).map(|_| false))
}

/// Whether it, or one before it, says that a transaction has collided with another and may work the next time.
pub fn is_conflict(error: &Object) -> Outcome<bool> {
    const SQLITE_BUSY: i64 = 5;
    /// A deadlock, and MariaDB's serialization failure.
    const OF_MYSQL: [i64; 2] = [1213, 1020];
    for error in chain(error)?.iter().filter(|it| it.is_a(&PDO_EXCEPTION) || it.is_a(&MYSQLI_EXCEPTION)) {
        let code = error.call_named(c"getcode", &[])?;
        let info: Vec<_> = Field::of(error, "errorInfo").read_or_null()?.entries().map(|(_, it)| it).collect();
        let is_state = |it: &Value| Text::cast(it).map(|it| matches!(it.as_bytes(), b"40001" | b"40P01"));
        let number = info.get(1).unwrap_or(&code).as_int().unwrap_or_default();
        let is_busy = number & 0xff == SQLITE_BUSY && message_of(error)?.to_string().contains("database is locked");
        if is_state(info.first().unwrap_or(&code))? || OF_MYSQL.contains(&number) || is_busy {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For what `$open` throws. PHP shows a DSN in a trace, and phpredis 5 the argument of `auth()`.
pub fn without_arguments(thrown: Thrown) -> Thrown {
    let stripped = catch(thrown).and_then(|error| strip_arguments(&error).map(|()| error));
    unmasked(stripped.map_or_else(|thrown| thrown, rethrow))
}

pub fn strip_arguments(error: &Object) -> Outcome {
    chain(error)?.iter().try_for_each(strip_trace)
}

fn strip_trace(exception: &Object) -> Outcome {
    let base = if exception.is_a(&ERROR) { &ERROR } else { &EXCEPTION };
    let strip = |(_, frame): (Value, Value)| {
        let mut kept = Array::default();
        for (key, value) in frame.entries() {
            if let Some(key) = key.as_text().filter(|key| key.as_bytes() != b"args") {
                kept.insert(key, value);
            }
        }
        kept
    };
    let trace: Array = exception.call_named(c"gettrace", &[])?.entries().map(strip).collect();
    Field::seen_from(base.require()?, exception, Text::new("trace")).write(trace.into())
}
