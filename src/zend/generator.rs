//! Ties an object's life to a generator's run.

use std::mem::ManuallyDrop;

use super::declare::GENERATOR;
use super::sys::zend_generator;
use super::{Array, Object, Text, Value, sys};

/// The frame of a generator that has not finished.
fn frame_of(object: &Object) -> Option<*mut sys::zend_execute_data> {
    // SAFETY: the class is final, and its objects are at the start of a `zend_generator`.
    let frame = || unsafe { (*object.as_ptr().cast::<zend_generator>()).execute_data };
    GENERATOR.is_class_of(object).then(frame).filter(|frame| !frame.is_null()).map(|frame| frame.cast())
}

pub fn is_unfinished_generator(object: &Object) -> bool {
    frame_of(object).is_some()
}

/// Has the destructor of `kept` run when the generator finishes or is destroyed, after its variables
/// have gone. It stands among the generator's named arguments, which PHP frees then.
pub fn keep_while_generating(generator: &Object, kept: Object) {
    let Some(frame) = frame_of(generator) else { return };
    let mut arguments = Array::default();
    // SAFETY: the frame is live, and with this flag owns a count of a table with string keys. Nobody
    // else has the new table, so its destructor can be replaced.
    unsafe {
        let flags = &raw mut (*frame).This.type_info;
        if *flags & sys::ZEND_CALL_HAS_EXTRA_NAMED_PARAMS != 0 {
            arguments.insert(&Text::new("named"), Value::from_counted(sys::IS_ARRAY_EX, (*frame).extra_named_params));
        }
        arguments.insert(&Text::new("lease"), kept.into());
        (*arguments.as_ptr()).pDestructor = Some(destruct_and_release);
        (*frame).extra_named_params = ManuallyDrop::new(arguments).as_ptr();
        *flags |= sys::ZEND_CALL_HAS_EXTRA_NAMED_PARAMS;
    }
}

/// An exception's trace may hold the object too, as it does any argument.
unsafe extern "C" fn destruct_and_release(element: *mut sys::zval) {
    // SAFETY: the table gives up a live value. The flag keeps the destructor from running twice, and
    // the collector has set it on whatever it has begun to free.
    unsafe {
        let value = Value::from_raw(element.read());
        if let Some(object) = value.as_object().filter(|object| !object.is_destructed()) {
            (*object.as_ptr().cast::<sys::Header>()).flags |= sys::IS_OBJ_DESTRUCTOR_CALLED;
            object.handlers().dtor_obj.into_iter().for_each(|destruct| destruct(object.as_ptr()));
        }
    }
}
