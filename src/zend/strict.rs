//! Calls into other extensions that throw where they would warn, and reach no error handler.

use super::declare::RUNTIME_EXCEPTION;
use super::{Outcome, Value, request, sys};

const E_NOTICE: i32 = super::sys::E_NOTICE as i32;

pub fn call_function_strictly(name: &std::ffi::CStr, arguments: &[Value]) -> Outcome<Value> {
    throwing(|| super::call_function(name, arguments))
}

/// Uses the mode that PHP's own constructors use. Swoole keeps one for each coroutine.
pub(super) fn throwing(call: impl FnOnce() -> Outcome<Value>) -> Outcome<Value> {
    let class = RUNTIME_EXCEPTION.require()?.as_ptr();
    // SAFETY: the executor globals are this thread's, and the class is a permanent Throwable. As
    // `zend_replace_error_handling` and `zend_restore_error_handling`.
    unsafe {
        let globals = sys::executor();
        let outer = ((*globals).error_handling, (*globals).exception_class);
        ((*globals).error_handling, (*globals).exception_class) = (sys::EH_THROW, class);
        let result = call();
        ((*globals).error_handling, (*globals).exception_class) = outer;
        result
    }
}

/// Keeps notices from being shown or logged. Swoole's coroutines share this setting.
pub fn without_notices<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the executor globals are this thread's, and any level is valid.
    let were_shown = unsafe {
        let level = &raw mut (*sys::executor()).error_reporting;
        level.replace(*level & !E_NOTICE) & E_NOTICE != 0
    };
    if !were_shown {
        return work();
    }
    request::state().hides_notices.set(true);
    let result = work();
    show_notices();
    result
}

/// A fatal error skips the end of [`without_notices`], and PHP keeps the level for the next request.
pub(super) fn show_notices() {
    if request::state().hides_notices.take() {
        // SAFETY: the executor globals are this thread's, and any level is valid.
        unsafe { (*sys::executor()).error_reporting |= E_NOTICE };
    }
}
