//! Calls into PHP.

use std::ffi::CStr;
use std::ptr::{self, NonNull};

use super::declare::{Class, ERROR, Signature, TYPE_ERROR};
use super::sys::{self, zend_fcall_info_cache, zend_function};
use super::{Array, ClassRef, Object, Outcome, Thrown, Value, check, frames, request, strict};

impl Object {
    /// Calls a method that this library declares, or whatever overrides it.
    #[inline(always)]
    pub fn call(&self, signature: &Signature, arguments: &[Value]) -> Outcome<Value> {
        let class = self.class();
        let function = class.method(signature)?;
        // SAFETY: the function is a method of this object's class.
        unsafe { invoke(function, Some(self), class, arguments, None) }
    }

    /// As [`Self::call`], for a method that returns an object and never null.
    #[inline(never)]
    pub fn call_for_object(&self, signature: &Signature, arguments: &[Value]) -> Outcome<Self> {
        let result = self.call(signature, arguments)?;
        result.try_into_object().map_err(|result| wrong_result(self.class(), signature, &result))
    }

    #[inline(never)]
    pub fn call_for_int(&self, signature: &Signature) -> Outcome<i64> {
        let result = self.call(signature, &[])?;
        result.as_int().ok_or_else(|| wrong_result(self.class(), signature, &result))
    }

    #[inline(never)]
    pub fn call_for_bool(&self, signature: &Signature, arguments: &[Value]) -> Outcome<bool> {
        let result = self.call(signature, arguments)?;
        result.as_bool().ok_or_else(|| wrong_result(self.class(), signature, &result))
    }

    /// As [`Self::call`], when the result is of no use.
    #[inline(never)]
    pub fn run(&self, signature: &Signature, arguments: &[Value]) -> Outcome {
        drop(self.call(signature, arguments)?);
        check()
    }

    /// Calls a `Closure`, or an object with `__invoke`.
    pub fn call_closure(&self, arguments: &[Value]) -> Outcome<Value> {
        // SAFETY: the handler fills in these fields, as it does for `zend_is_callable`, and `self`
        // keeps alive what they point to.
        unsafe {
            let mut target: zend_fcall_info_cache = std::mem::zeroed();
            let (class, function) = (&raw mut target.called_scope, &raw mut target.function_handler);
            match self
                .handlers()
                .get_closure
                .map(|get| get(self.as_ptr(), class, function, &raw mut target.object, true))
            {
                Some(0) => run(&mut target, arguments, None),
                _ => Err(ERROR.throw(format_args!("Object of type {} is not callable", self.class()))),
            }
        }
    }

    /// Calls a method of somebody else's class. `name` is in lower case.
    pub fn call_named(&self, name: &'static CStr, arguments: &[Value]) -> Outcome<Value> {
        let function = self.class().method_named(name)?;
        // SAFETY: the function is a method of this object's class.
        unsafe { invoke(function, Some(self), self.class(), arguments, None) }
    }

    /// As [`Self::call_named`]. A userland override keeps its warnings: it could switch Fibers, and
    /// the next one would inherit the mode.
    pub fn call_strictly(&self, name: &'static CStr, arguments: &[Value]) -> Outcome<Value> {
        let function = self.class().method_named(name)?;
        // SAFETY: a method lives as long as its class.
        let is_internal = u32::from(unsafe { (*function).type_ }) == sys::ZEND_INTERNAL_FUNCTION;
        let call = || self.call_named(name, arguments);
        if is_internal { strict::throwing(call) } else { call() }
    }
}

impl ClassRef {
    pub(super) fn find_method(self, signature: &Signature) -> Option<*mut zend_function> {
        // SAFETY: the class is live, the key is permanent, and the table holds functions.
        unsafe { sys::find_pointer(&raw const (*self.as_ptr()).function_table, signature.key.get()) }
    }

    fn method(self, signature: &Signature) -> Outcome<*mut zend_function> {
        let found = request::state().memo.get(self.as_ptr(), signature, || NonNull::new(self.find_method(signature)?));
        found.map(NonNull::as_ptr).ok_or_else(|| undefined(self, signature.name))
    }

    pub(super) fn find_named(self, name: &CStr) -> Option<*mut zend_function> {
        // SAFETY: the class is live, and the table holds functions.
        unsafe { function_in(&raw const (*self.as_ptr()).function_table, name) }
    }

    pub(super) fn method_named(self, name: &'static CStr) -> Outcome<*mut zend_function> {
        let found = request::state().memo.get(self.as_ptr(), name.as_ptr(), || NonNull::new(self.find_named(name)?));
        found.map(NonNull::as_ptr).ok_or_else(|| undefined(self, name))
    }

    pub fn has_userland_method(self, name: &CStr) -> bool {
        // SAFETY: a method lives as long as its class.
        self.find_named(name).is_some_and(|found| u32::from(unsafe { (*found).type_ }) != sys::ZEND_INTERNAL_FUNCTION)
    }

    /// Calls a static method. `name` is in lower case.
    pub fn call_named(self, name: &'static CStr, arguments: &[Value]) -> Outcome<Value> {
        let function = self.method_named(name)?;
        // SAFETY: the function is this class's, and runs only if it has a body and needs no object.
        unsafe {
            let flags = (*function).common.fn_flags;
            if flags & (sys::ZEND_ACC_STATIC | sys::ZEND_ACC_ABSTRACT) != sys::ZEND_ACC_STATIC {
                return Err(undefined(self, name));
            }
            invoke(function, None, self, arguments, None)
        }
    }
}

impl Class {
    pub fn call_named(&self, name: &'static CStr, arguments: &[Value]) -> Outcome<Value> {
        self.require()?.call_named(name, arguments)
    }
}

/// Calls one of PHP's functions.
pub fn call_function(name: &CStr, arguments: &[Value]) -> Outcome<Value> {
    // SAFETY: the executor's table holds functions, and a zeroed target has no object or class.
    unsafe {
        let mut target: zend_fcall_info_cache = std::mem::zeroed();
        target.function_handler = function_in((*sys::executor()).function_table, name)
            .ok_or_else(|| ERROR.throw(format_args!("Call to undefined function {name:?}")))?;
        run(&mut target, arguments, None)
    }
}

unsafe fn function_in(table: *const sys::HashTable, name: &CStr) -> Option<*mut zend_function> {
    // SAFETY: the caller passes a live table of functions.
    unsafe {
        let found = sys::zend_hash_str_find(table, name.as_ptr(), name.count_bytes());
        Some(found.as_ref()?.payload.counted.cast())
    }
}

/// # Safety
/// `function` is a method of `class` with a body, and `this` is an instance unless it is static.
#[inline(always)]
pub(super) unsafe fn invoke(
    function: *mut zend_function,
    this: Option<&Object>,
    class: ClassRef,
    arguments: &[Value],
    named: Option<&Array>,
) -> Outcome<Value> {
    // SAFETY: these are the fields that `zend_call_known_function` fills in.
    unsafe {
        let mut target: zend_fcall_info_cache = std::mem::zeroed();
        target.function_handler = function;
        target.object = this.map_or(ptr::null_mut(), Object::as_ptr);
        target.called_scope = class.as_ptr();
        run(&mut target, arguments, named)
    }
}

/// # Safety
/// The target is a function with a body, and has the object and the class that it needs.
#[inline(always)]
pub(super) unsafe fn run(
    target: &mut zend_fcall_info_cache,
    arguments: &[Value],
    named: Option<&Array>,
) -> Outcome<Value> {
    let mut result = Value::UNDEFINED;
    let mut call = sys::zend_fcall_info {
        size: size_of::<sys::zend_fcall_info>(),
        function_name: Value::UNDEFINED.into_raw(),
        retval: result.as_mut_ptr(),
        params: arguments.as_ptr().cast_mut().cast(),
        object: target.object,
        param_count: arguments.len() as u32,
        named_params: named.map_or(ptr::null_mut(), Array::as_ptr),
    };
    if request::begin_call() > frames::MAX_NESTING {
        frames::refuse_deep_nesting();
    }
    // SAFETY: the caller vouches for the target. The engine copies the arguments, and does nothing
    // if an exception is pending.
    unsafe { sys::zend_call_function(&raw mut call, target) };
    request::end_call();
    check()?;
    if !matches!(result.kind(), sys::IS_UNDEF | sys::IS_REFERENCE) {
        return Ok(result);
    }
    // There is no result once the executor has shut down.
    if result.kind() == sys::IS_UNDEF { Err(Thrown::PENDING) } else { Ok(result.into_dereferenced()) }
}

#[cold]
fn undefined(class: ClassRef, name: &CStr) -> Thrown {
    let name = name.to_string_lossy();
    ERROR.throw(format_args!("Call to undefined method {class}::{name}()"))
}

#[cold]
fn wrong_result(class: ClassRef, signature: &Signature, result: &Value) -> Thrown {
    TYPE_ERROR.throw(format_args!(
        "{class}::{}(): Return value must be of type {}, {} returned",
        signature.name.to_string_lossy(),
        signature.returns,
        result.type_name(),
    ))
}
