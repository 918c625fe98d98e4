//! A socket that Swoole has hooked ends the process if it is read outside a coroutine.

use crate::engine::Refusal;
use crate::exceptions::refuse;
use crate::peers::{COROUTINE, RUNTIME, SYSTEM};
use crate::zend::Outcome;

pub fn is_in_coroutine() -> Outcome<bool> {
    COROUTINE.loaded().map_or(Ok(false), |class| Ok(class.call_named(c"getcid", &[])?.as_int() > Some(0)))
}

/// Whether a socket that is opened now may be a hooked one.
pub fn needs_coroutine() -> Outcome<bool> {
    Ok(is_in_coroutine()? && RUNTIME.call_named(c"gethookflags", &[])?.as_int() != Some(0))
}

/// Lets other coroutines run until the socket has data. False outside one, where the caller must block.
pub fn wait_until_readable(socket: i64) -> Outcome<bool> {
    const READABLE: i64 = 512;
    if !is_in_coroutine()? {
        return Ok(false);
    }
    let events = SYSTEM.call_named(c"waitevent", &[socket.into(), READABLE.into(), (-1.0).into()])?;
    if events.as_int().is_none() && COROUTINE.call_named(c"iscanceled", &[])?.as_bool() == Some(true) {
        return Err(refuse(Refusal::Cancelled));
    }
    Ok(events.as_int().is_some())
}
