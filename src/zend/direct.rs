//! Calls another extension's method as PHP's interpreter would, and not through `zend_call_function`.
//!
//! It is for the calls that switch coroutines. After a switch the processor mispredicts every return, so each
//! function between PHP and the switch costs far more than its instructions.

use std::ffi::CStr;
use std::ptr::NonNull;

use super::declare::Class;
use super::sys::{self, Raw, zend_execute_data, zend_function};
use super::{Outcome, Value, check, request};

#[repr(C)]
struct Frame(zend_execute_data, Raw);

const _: () = assert!(std::mem::offset_of!(Frame, 1) == sys::FIRST_ARGUMENT * size_of::<Raw>());

impl Class {
    /// As [`Self::call_named`]. Unless userland has written the method, no signal handler runs when it returns.
    #[inline(always)]
    pub fn call_directly(&self, name: &'static CStr, argument: Option<i64>) -> Outcome<Value> {
        check()?;
        let (globals, mut result) = (sys::executor(), Value::NULL);
        // SAFETY: the executor globals are this thread's.
        let (top, end) = unsafe { ((*globals).vm_stack_top, (*globals).vm_stack_end) };
        let found = request::state().memo.get(self, name.as_ptr(), || self.find_internal(name));
        let Some(function) = found.filter(|_| end.addr() - top.addr() >= size_of::<Frame>()) else {
            return self.call_named(name, argument.map(Value::from).as_slice());
        };
        // SAFETY: the function is internal, static, and takes its arguments by value. The frame has all that the engine
        // gives such a call, and is unlinked before it goes. A fatal error unlinks every frame. It stands on PHP's own
        // stack, which has room, because Swoole may look at it even after the call.
        unsafe {
            let (function, call) = (function.as_ptr(), top.cast::<Frame>());
            let frame = call.cast::<zend_execute_data>();
            call.write(Frame(std::mem::zeroed(), Value::from(argument).into_raw()));
            let payload = sys::Payload { counted: (*function).common.scope.cast() };
            (*frame).This = Raw { payload, type_info: sys::ZEND_CALL_TOP_FUNCTION, extra: argument.is_some().into() };
            ((*frame).func, (*frame).prev_execute_data) = (function, (*globals).current_execute_data);
            ((*globals).current_execute_data, (*globals).vm_stack_top) = (frame, call.add(1).cast());
            (*function).internal_function.handler.unwrap_unchecked()(frame, result.as_mut_ptr());
            ((*globals).current_execute_data, (*globals).vm_stack_top) = ((*frame).prev_execute_data, top);
        }
        check().map(|()| result)
    }

    #[cold]
    fn find_internal(&self, name: &CStr) -> Option<NonNull<zend_function>> {
        let function = self.loaded()?.find_named(name)?;
        // SAFETY: a method lives as long as its class, and its type says which member of the union it is.
        unsafe {
            let is_internal = u32::from((*function).type_) == sys::ZEND_INTERNAL_FUNCTION;
            let found = is_internal.then(|| &(*function).internal_function)?;
            let is_fit = found.fn_flags & sys::ZEND_ACC_STATIC != 0 && found.arg_flags == [0; 3];
            NonNull::new(function).filter(|_| is_fit && found.handler.is_some())
        }
    }
}
