//! The call stack.

use super::declare::ERROR;
use super::hint::{likely, unlikely};
use super::sys::{self, Raw, zend_execute_data};
use super::{Object, Text};

/// Each call from here into PHP uses the C stack, which PHP 8.2 lets overflow. A Fiber's or a
/// coroutine's stack has room for this many several times over.
pub(super) const MAX_NESTING: u32 = 256;

/// A line of userland code.
#[derive(Clone)]
pub struct Site {
    file: Text,
    line: u32,
}

impl std::fmt::Display for Site {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// Tells apart the Fibers and coroutines that are alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId(usize);

pub fn current_task() -> TaskId {
    // SAFETY: each task has its own chain of VM stack pages, and keeps the first for life.
    unsafe {
        let mut page = (*sys::executor()).vm_stack;
        while !page.is_null() && !(*page).prev.is_null() {
            page = (*page).prev;
        }
        TaskId(page.addr())
    }
}

pub(super) fn is_executing() -> bool {
    frames().next().is_some()
}

/// The running frames that have a function, innermost first. Run no PHP code during the walk.
#[inline(always)]
fn frames() -> impl Iterator<Item = *mut zend_execute_data> {
    // SAFETY: the executor globals are this thread's.
    let mut next = unsafe { (*sys::executor()).current_execute_data };
    std::iter::from_fn(move || {
        while !next.is_null() {
            let frame = next;
            // SAFETY: the frames below the running one are live.
            unsafe {
                next = (*frame).prev_execute_data;
                if !(*frame).func.is_null() {
                    return Some(frame);
                }
            }
        }
        None
    })
}

/// The userland lines that led here, innermost first. Run no PHP code during the walk.
///
/// Methods that `object` overrides are left out: they only pass a call on.
pub struct Callers<'a> {
    object: &'a Object,
    frame: *mut zend_execute_data,
}

impl<'a> Callers<'a> {
    #[inline(always)]
    pub fn of(object: &'a Object) -> Self {
        // SAFETY: the executor globals are this thread's.
        Self { object, frame: unsafe { (*sys::executor()).current_execute_data } }
    }
}

impl Iterator for Callers<'_> {
    type Item = Site;

    #[inline(always)]
    fn next(&mut self) -> Option<Site> {
        // SAFETY: the frames below the running one are live. One of userland code has a file, and
        // has saved its opline if it has begun to run.
        unsafe {
            loop {
                self.frame = self.frame.as_ref()?.prev_execute_data;
                let frame = self.frame.as_ref()?;
                let Some(function) = frame.func.as_ref() else { continue };
                let this = (*(&raw const frame.This).cast::<Raw>()).payload.counted;
                let is_override = unlikely(this == self.object.as_ptr().cast()) && !function.common.prototype.is_null();
                let is_userland = u32::from(function.type_) != sys::ZEND_INTERNAL_FUNCTION;
                if likely(is_userland) && !is_override && likely(!frame.opline.is_null()) {
                    return Some(Site { file: Text::share(function.op_array.filename), line: (*frame.opline).lineno });
                }
            }
        }
    }
}

/// Throws if this task is too deep in calls that pass through this library.
#[cold]
pub(super) fn refuse_deep_nesting() {
    // SAFETY: the frames are live, and each has a function.
    let ours = frames().filter(|&frame| unsafe { super::module::owns((*frame).func) });
    if ours.count() > MAX_NESTING as usize && super::check().is_ok() {
        ERROR.throw(format_args!(
            "Calls into windwalker_pool are nested more than {MAX_NESTING} deep. Infinite recursion?"
        ));
    }
}
