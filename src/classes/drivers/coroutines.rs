//! A socket that Swoole has hooked ends the process if it is read outside a coroutine.

use crate::classes::peers::{COROUTINE, RUNTIME};
use crate::zend::Outcome;

pub fn is_in_coroutine() -> Outcome<bool> {
    COROUTINE.loaded().map_or(Ok(false), |class| Ok(class.call_named(c"getcid", &[])?.as_int() > Some(0)))
}

/// Whether a socket that is opened now may be a hooked one.
pub fn needs_coroutine() -> Outcome<bool> {
    Ok(is_in_coroutine()? && RUNTIME.call_named(c"gethookflags", &[])?.as_int() != Some(0))
}
