//! Values of PHP's `callable` type. Which are callable depends on the class that asks.

use std::ptr;

use super::call::run;
use super::declare::{CLOSURE, Class, ERROR};
use super::sys::{self, zend_fcall_info_cache, zend_function};
use super::{ClassRef, Object, Outcome, Value, check};

/// Whether code in `scope` could call it.
pub(super) fn is_callable_from(scope: ClassRef, callable: &Value) -> Outcome<bool> {
    let target = resolve(callable, scope)?;
    // SAFETY: the engine filled the target in, and it is not used again.
    let release = |mut target| unsafe { sys::zend_release_fcall_info_cache(&raw mut target) };
    Ok(target.map(release).is_some())
}

/// Calls it as code in `scope` would.
#[inline]
pub fn call_from(scope: &Class, callable: &Value, arguments: &[Value]) -> Outcome<Value> {
    match callable.as_object().filter(|object| CLOSURE.is_class_of(object)) {
        Some(closure) => closure.call_closure(arguments),
        None => resolve_and_call(scope, callable, arguments),
    }
}

#[inline(never)]
fn resolve_and_call(scope: &Class, callable: &Value, arguments: &[Value]) -> Outcome<Value> {
    let Some(mut target) = resolve(callable, scope.loaded().expect("one of our classes"))? else {
        let found = callable.type_name();
        return Err(ERROR.throw(format_args!("Value of type {found} is not callable")));
    };
    // SAFETY: the engine has just filled the target in. An array can hold its object by
    // reference, where userland could free it, so the call has a count of its own.
    unsafe {
        let _alive = (!target.object.is_null()).then(|| Object::share(target.object));
        run(&mut target, arguments, None)
    }
}

fn resolve(callable: &Value, scope: ClassRef) -> Outcome<Option<zend_fcall_info_cache>> {
    check()?;
    // SAFETY: the engine reads only the function's type and scope, and the frame's receiver and
    // predecessor, all of which may be zero. It needs no frame for an object.
    let target = unsafe {
        let mut target: zend_fcall_info_cache = std::mem::zeroed();
        let mut resolve_at = |frame| {
            let (object, error) = (ptr::null_mut(), ptr::null_mut());
            sys::zend_is_callable_at_frame(callable.as_ptr(), object, frame, 0, &raw mut target, error)
        };
        let is_callable = if callable.as_object().is_some() {
            resolve_at(ptr::null_mut())
        } else {
            let mut function: zend_function = std::mem::zeroed();
            function.type_ = sys::ZEND_INTERNAL_FUNCTION as u8;
            function.common.scope = scope.as_ptr();
            let mut frame = std::mem::MaybeUninit::<sys::zend_execute_data>::zeroed();
            (*frame.as_mut_ptr()).func = &raw mut function;
            resolve_at(frame.as_mut_ptr())
        };
        is_callable.then_some(target)
    };
    // With a target in hand, the call is what releases it and notices an exception.
    target.map_or_else(|| check().map(|()| None), |target| Ok(Some(target)))
}
