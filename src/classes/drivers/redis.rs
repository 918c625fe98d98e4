//! phpredis.

use crate::classes::exceptions::POOL_EXCEPTION;
use crate::zend::{Object, Outcome, Value};

/// `Redis::ATOMIC`: neither `multi()` nor `pipeline()` is open.
const ATOMIC: i64 = 0;

/// phpredis takes `QUEUED` for success. Only an echo shows that a command ran, and that the reply is its own.
const ECHO: &str = "windwalker_pool";

#[derive(Clone, Copy)]
pub struct Setup {
    database: i64,
}

impl Setup {
    pub fn of(redis: &Object) -> Outcome<Self> {
        match redis.call_strictly(c"getdbnum", &[])?.as_int() {
            Some(database) => Ok(Self { database }),
            None => Err(POOL_EXCEPTION.throw("$open returned a Redis that is not connected.")),
        }
    }

    /// phpredis does not show a `WATCH`. Its `getDbNum()` misses a raw `SELECT`, and in version 5 a
    /// reconnection that landed in database 0. So both commands are always sent.
    pub fn reset(self, redis: &Object) -> Outcome {
        // `pipeline()` inside a `MULTI` is a fatal error.
        if !is_atomic(redis)? && redis.call_strictly(c"discard", &[]).and_then(|_| is_atomic(redis).map(|is| !is))? {
            return Err(POOL_EXCEPTION.throw("Redis did not discard an open MULTI."));
        }
        redis.call_strictly(c"pipeline", &[])?;
        redis.call_strictly(c"unwatch", &[])?;
        redis.call_strictly(c"select", &[self.database.into()])?;
        redis.call_strictly(c"ping", &[ECHO.into()])?;
        let replies: Vec<_> = redis.call_strictly(c"exec", &[])?.entries().map(|(_, reply)| reply).collect();
        match replies.as_slice() {
            [unwatched, selected, echo]
                if unwatched.as_bool() == Some(true) && selected.as_bool() == Some(true) && is_echo(echo) =>
            {
                Ok(())
            }
            _ => Err(POOL_EXCEPTION.throw(
                "Redis did not confirm UNWATCH and SELECT. It refused them, or is in a raw MULTI or a subscription.",
            )),
        }
    }
}

pub fn ping(redis: &Object) -> Outcome {
    // A ping would only be queued, and add to the borrower's replies.
    if is_atomic(redis)? && is_echo(&redis.call_strictly(c"ping", &[ECHO.into()])?) {
        return Ok(());
    }
    Err(POOL_EXCEPTION.throw("Redis did not answer a PING."))
}

/// The server forgets a `MULTI` and a `WATCH` along with the socket.
pub fn close(redis: &Object) -> Outcome {
    redis.call_strictly(c"close", &[]).map(drop)
}

fn is_atomic(redis: &Object) -> Outcome<bool> {
    Ok(redis.call_named(c"getmode", &[])?.as_int() == Some(ATOMIC))
}

fn is_echo(reply: &Value) -> bool {
    reply.as_text().is_some_and(|text| text.as_bytes() == ECHO.as_bytes())
}
