//! The PHP function with which each coroutine of the extension's begins.
//!
//! `Coroutine::cancel($id, true)` crashes Swoole if the coroutine has no frame of PHP code, and its exception is
//! fatal unless the coroutine catches it. The application can mend neither in a coroutine that it did not start.

use std::ffi::CStr;

use super::declare::{CLOSURE, ERROR};
use super::{Callback, Object, Outcome, Value, check, request, sys};

/// The static function keeps the template from capturing whichever object is running.
const SOURCE: &CStr = c"(static fn () => function () {
    try { $this(); } catch (\\Swoole\\Coroutine\\CanceledException) {}
})()";

impl Callback {
    /// A closure that calls this without arguments.
    pub fn into_coroutine_body(self) -> Outcome<Value> {
        let known = request::state().coroutine_body.borrow().clone();
        let template = known.map_or_else(compile, Ok)?;
        let (class, this, mut body) = (self.class(), Value::from(self), Value::UNDEFINED);
        // SAFETY: the template is a live closure. As in `Closure::bind()`, the new one takes its own counts of the code
        // and of `this`.
        unsafe {
            let function = sys::zend_get_closure_method_def(template.as_ptr()).cast_mut();
            let scope = (*function).common.scope;
            sys::zend_create_closure(body.as_mut_ptr(), function, scope, class.as_ptr(), this.as_ptr());
        }
        Ok(body)
    }
}

#[cold]
fn compile() -> Outcome<Object> {
    check()?;
    let mut result = Value::NULL;
    // SAFETY: both strings end in NUL, and the result may be overwritten, since it counts nothing.
    unsafe { sys::zend_eval_string(SOURCE.as_ptr(), result.as_mut_ptr(), c"windwalker_pool".as_ptr()) };
    check()?;
    let template = result.into_object().filter(|object| CLOSURE.is_class_of(object));
    let template =
        template.ok_or_else(|| ERROR.throw("windwalker_pool could not compile the body of its coroutines"))?;
    let _earlier = request::state().coroutine_body.replace(Some(template.clone()));
    Ok(template)
}
