//! Exceptions stay pending in the engine while `Err(Thrown)` travels up through Rust.

use std::ffi::CString;
use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use super::declare::{Class, THROWABLE};
use super::{Object, Pinned, Text, sys};

/// An exception, an `exit()` or the destruction of a Fiber is under way.
#[derive(Debug)]
pub struct Thrown(());

impl Thrown {
    pub(super) const PENDING: Self = Self(());

    /// [`finally`], for an outcome that is known to be this.
    pub fn after(self, cleanup: impl FnOnce() -> Outcome) -> Self {
        finally::<()>(Err(self), cleanup).expect_err("it began as an exception")
    }
}

pub type Outcome<T = ()> = Result<T, Thrown>;

/// [`super::module::Extension::wraps_end_of_task`], for [`finally`].
pub(super) static WRAPS_END_OF_TASK: OnceLock<fn(&Object) -> bool> = OnceLock::new();

fn pending() -> *mut sys::zend_object {
    // SAFETY: the executor globals are this thread's.
    unsafe { (*sys::executor()).exception }
}

/// The exception that is under way, for an object handler that it has caused to run.
pub fn pending_exception() -> Option<Object> {
    // SAFETY: the engine keeps a pending exception alive.
    check().is_err().then(|| unsafe { Object::share(pending()) })
}

/// Fails if an exception is pending, as one can be after any value was dropped.
pub fn check() -> Outcome {
    if pending().is_null() { Ok(()) } else { Err(Thrown::PENDING) }
}

impl Class {
    #[cold]
    pub fn throw(&self, message: impl Display) -> Thrown {
        let message = c_string(message);
        let class = self.loaded().filter(|class| class.can_be_thrown()).expect("a class of exceptions");
        // SAFETY: the class is a concrete Throwable, and the engine copies the message.
        unsafe { sys::zend_throw_exception(class.as_ptr(), message.as_ptr(), 0) };
        Thrown::PENDING
    }
}

pub(super) fn c_string(message: impl Display) -> CString {
    CString::new(message.to_string().replace('\0', "\\0")).expect("no NUL is left")
}

#[cold]
pub fn rethrow(exception: Object) -> Thrown {
    assert!(exception.is_a(&THROWABLE));
    let mut raw = super::Value::from(exception).into_raw();
    // SAFETY: the object is a Throwable, and the engine takes over its count.
    unsafe { sys::zend_throw_exception_object(&raw mut raw) };
    Thrown::PENDING
}

/// Catches a Throwable. Like PHP's `catch`, it lets `exit()` and a dying Fiber unwind on.
#[cold]
pub fn catch(thrown: Thrown) -> Outcome<Object> {
    take_if(|exception| exception.is_a(&THROWABLE)).ok_or(thrown)
}

/// Runs `cleanup` whatever the outcome was. If both throw, the first exception is the one thrown,
/// unless only the second ends the task.
///
/// PHP runs no `finally` block during `exit()`, so then every call that `cleanup` makes fails.
#[inline]
pub fn finally<T>(outcome: Outcome<T>, cleanup: impl FnOnce() -> Outcome) -> Outcome<T> {
    let first = check().err().and_then(|_| set_aside());
    let cleaned = cleanup();
    if let Some(first) = first {
        return Err(restore(first));
    }
    cleaned.and(outcome)
}

/// Drops a value whose destructor may throw. As the cleanup of `finally`, it lets the first exception win.
pub fn discard<T>(value: T) -> Outcome {
    drop(value);
    check()
}

/// Runs `step` for every item, whatever throws. The first exception is the one thrown.
pub fn for_all<T>(items: impl IntoIterator<Item = T>, mut step: impl FnMut(T) -> Outcome) -> Outcome {
    let mut outcome = Ok(());
    for item in items {
        outcome = finally(outcome, || step(item));
    }
    outcome
}

#[cold]
fn set_aside() -> Option<Object> {
    take_if(|exception| exception.class().name().as_bytes() != b"UnwindExit")
}

#[cold]
fn restore(first: Object) -> Thrown {
    let ends_task = WRAPS_END_OF_TASK.get().expect("start-up sets it");
    // Dropping an exception can run a destructor that throws another.
    while take_if(|later| later.is_a(&THROWABLE) && (ends_task(&first) || !ends_task(later))).is_some() {}
    if check().is_ok() {
        // SAFETY: nothing is pending, and the engine gets back the count that was taken from it.
        unsafe { (*sys::executor()).exception = first.into_ptr() };
    }
    Thrown::PENDING
}

/// Only for use inside a native method. Its frame has no opline for a throw to redirect, so the
/// pending pointer is all the state there is.
fn take_if(wanted: impl FnOnce(&Object) -> bool) -> Option<Object> {
    check().err()?;
    // SAFETY: the engine owns one count of a pending exception, which moves here if it is still pending. The pin keeps
    // it alive whatever `wanted` does.
    unsafe {
        let exception = Pinned::of(&ManuallyDrop::new(Object::from_owned(pending())));
        let is_taken = wanted(&exception) && pending() == exception.as_ptr();
        is_taken.then(|| Object::from_owned(std::mem::take(&mut (*sys::executor()).exception)))
    }
}

/// Raises an `E_USER_WARNING`.
pub fn warn(message: String) -> Outcome {
    raise(sys::E_USER_WARNING, message)
}

pub fn deprecate(message: String) -> Outcome {
    raise(sys::E_DEPRECATED, message)
}

fn raise(level: u32, message: String) -> Outcome {
    check()?;
    // A fatal error in the handler would skip a Rust string's destructor.
    let message = Text::new(message);
    // SAFETY: a PHP string ends in NUL, and the format takes it as data.
    unsafe { sys::zend_error(level as i32, c"%s".as_ptr(), message.as_bytes().as_ptr()) };
    check()
}

/// Goes where `error_log()` does, which may be disabled.
pub fn write_to_error_log(line: &str) {
    // SAFETY: the line is a C string, which PHP only reads.
    unsafe { sys::php_log_err_with_severity(c_string(line).as_ptr(), libc::LOG_NOTICE) };
}
