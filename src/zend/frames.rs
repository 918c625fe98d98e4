//! The call stack.

use super::declare::ERROR;
use super::hint::likely;
use super::sys::{self, Raw, zend_execute_data};
use super::{Object, Text};

/// Each call from here into PHP uses the C stack, which PHP 8.2 lets overflow. A Fiber's or a
/// coroutine's stack has room for this many several times over.
pub(super) const MAX_NESTING: u32 = 256;

/// A line of userland code.
#[derive(Clone, derive_more::Display)]
#[display("{file}:{line}")]
pub struct Site {
    file: Text,
    line: u32,
}

/// Tells apart the Fibers and coroutines that are alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId(std::num::NonZeroUsize);

pub fn current_task() -> TaskId {
    // SAFETY: each task has its own chain of VM stack pages, and keeps the first for life.
    unsafe {
        let mut page = (*sys::executor()).vm_stack;
        while likely(!page.is_null()) && !likely((*page).prev.is_null()) {
            page = (*page).prev;
        }
        TaskId(std::num::NonZeroUsize::new(page.addr()).unwrap_or(std::num::NonZeroUsize::MIN))
    }
}

pub(super) fn is_executing() -> bool {
    frames().next().is_some()
}

/// The running frames that have a function, innermost first. Run no PHP code during the walk.
fn frames() -> impl Iterator<Item = *mut zend_execute_data> {
    // SAFETY: the executor globals are this thread's.
    let mut next = unsafe { (*sys::executor()).current_execute_data };
    std::iter::from_fn(move || {
        while !next.is_null() {
            // SAFETY: the frames below the running one are live. One without a function may stand
            // for the generators that `yield from` passes through, which the engine then links in.
            unsafe {
                let frame = sys::zend_generator_check_placeholder_frame(next);
                next = (*frame).prev_execute_data;
                if !(*frame).func.is_null() {
                    return Some(frame);
                }
            }
        }
        None
    })
}

pub(super) struct Builtin {
    pub extension: Vec<u8>,
    pub name: Vec<u8>,
    pub arguments: Vec<super::Value>,
}

/// The internal function that is running.
pub(super) fn running_builtin() -> Option<Builtin> {
    let frame = frames().next()?;
    // SAFETY: the frame is live. An internal function's module is null or live, and its arguments follow its frame.
    unsafe {
        let function = (*frame).func;
        let is_internal = u32::from((*function).type_) == sys::ZEND_INTERNAL_FUNCTION;
        let module = is_internal.then(|| (*function).internal_function.module.as_ref())??;
        let first = frame.cast::<Raw>().add(sys::FIRST_ARGUMENT);
        let count = (*frame).This.extra as usize;
        let name = (*function).common.function_name;
        Some(Builtin {
            extension: super::text::copy_of(module.name),
            name: if name.is_null() { Vec::new() } else { Text::share(name).as_bytes().into() },
            arguments: (0..count).map(|at| super::Value::copy_of(first.add(at))).collect(),
        })
    }
}

/// Whether PHP itself started this task's outermost call, as a destructor.
pub fn began_in_destructor() -> bool {
    // SAFETY: the frames are live and each has a function, whose name is null or live.
    let name = |frame: *mut zend_execute_data| unsafe {
        let name = (*(*frame).func).common.function_name;
        (!name.is_null()).then(|| Text::share(name))
    };
    frames().filter_map(name).last().is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"__destruct"))
}

/// Whether this task is in a `finally` block that an exception is passing through.
pub fn is_in_finally_with_exception() -> bool {
    // SAFETY: a userland frame has a table of its `try` blocks. The instruction that ends a `finally`
    // names the variable of the frame in which the engine keeps the exception meanwhile.
    frames().any(|frame| unsafe {
        if u32::from((*(*frame).func).type_) == sys::ZEND_INTERNAL_FUNCTION || (*frame).opline.is_null() {
            return false;
        }
        let code = &(*(*frame).func).op_array;
        let position = (*frame).opline.addr().wrapping_sub(code.opcodes.addr()) / size_of::<sys::zend_op>();
        (0..code.last_try_catch as usize).map(|index| *code.try_catch_array.add(index)).any(|block| {
            (block.finally_op as usize..block.finally_end as usize).contains(&position) && {
                let variable = (*code.opcodes.add(block.finally_end as usize)).op1.var as usize;
                !(*frame.byte_add(variable).cast::<Raw>()).payload.counted.is_null()
            }
        })
    })
}

/// Whether a Fiber may be suspended here. In a destructor before PHP 8.4, for one, it may not.
pub fn can_switch_fibers() -> bool {
    // SAFETY: it only reads a counter of this thread's.
    !unsafe { sys::zend_fiber_switch_blocked() }
}

/// Up to `depth` userland lines that led here, innermost first.
///
/// Methods that `object` overrides are left out: they only pass a call on.
pub fn callers(object: &Object, depth: usize) -> Vec<Site> {
    frames().filter_map(|frame| site_of(frame, object)).take(depth).collect()
}

/// Stores the first of [`callers`]. Usually that is the next frame, in the same file as last time.
#[inline(always)]
pub fn record_caller(site: &mut Option<Site>, object: &Object) {
    #[inline(never)]
    fn search(site: &mut Option<Site>, object: &Object) {
        *site = frames().find_map(|frame| site_of(frame, object));
    }
    // SAFETY: the running frame is live, and so is the one below it.
    let next = unsafe {
        (*sys::executor()).current_execute_data.as_ref().and_then(|ours| line_of(ours.prev_execute_data, object))
    };
    match (next, site.as_mut()) {
        (Some((file, line)), Some(site)) if likely(site.file.as_ptr() == file) => site.line = line,
        _ => search(site, object),
    }
}

/// For a frame that [`frames`] has just yielded.
fn site_of(frame: *mut zend_execute_data, object: &Object) -> Option<Site> {
    // SAFETY: the frame is live, and keeps its file's name alive.
    unsafe { line_of(frame, object).map(|(file, line)| Site { file: Text::share(file), line }) }
}

/// # Safety
/// `frame` is null or live.
#[inline(always)]
unsafe fn line_of(frame: *mut zend_execute_data, object: &Object) -> Option<(*mut sys::zend_string, u32)> {
    // SAFETY: a frame of userland code has a file, and has saved its opline if it has begun to run. An
    // internal function is smaller than the union, so no reference to the whole is made.
    unsafe {
        let frame = frame.as_ref()?;
        let function = std::ptr::NonNull::new(frame.func)?.as_ptr();
        let this = frame.This.payload.counted;
        let is_override = this == object.as_ptr().cast() && !(*function).common.prototype.is_null();
        let is_userland = u32::from((*function).type_) != sys::ZEND_INTERNAL_FUNCTION;
        likely(is_userland && !is_override && !frame.opline.is_null())
            .then(|| ((*function).op_array.filename, (*frame.opline).lineno))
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
