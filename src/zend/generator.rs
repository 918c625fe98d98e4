//! Ties an object's life to a generator's run.

use super::declare::GENERATOR;
use super::generated::{zend_generator, zend_rebuild_symbol_table};
use super::{Object, Text, Value, sys};

impl Object {
    /// The frame of a generator that has not finished.
    fn generator_frame(&self) -> Option<*mut sys::zend_execute_data> {
        // SAFETY: the class is final, and its objects are at the start of a `zend_generator`.
        let frame = || unsafe { (*self.as_ptr().cast::<zend_generator>()).execute_data };
        GENERATOR.is_class_of(self).then(frame).filter(|frame| !frame.is_null()).map(|frame| frame.cast())
    }

    pub fn is_unfinished_generator(&self) -> bool {
        self.generator_frame().is_some()
    }

    /// Makes `kept` a hidden local variable of this generator, which PHP frees when the generator
    /// finishes or is destroyed. Any other object does not keep it.
    pub fn keep_while_generating(&self, kept: Object) {
        let Some(frame) = self.generator_frame() else { return };
        let name = Text::new(format!("\0windwalker_pool {}", kept.id().0));
        let mut kept = Value::from(kept).into_raw();
        // SAFETY: the engine builds the table of variables for the running frame, and runs no code
        // while this frame poses as that. The table takes over the count. The name holds the id of
        // a live object, so it replaces nothing.
        unsafe {
            let running = std::mem::replace(&mut (*sys::executor()).current_execute_data, frame);
            let variables = zend_rebuild_symbol_table();
            (*sys::executor()).current_execute_data = running;
            sys::zend_hash_update(variables.cast(), name.as_ptr(), (&raw mut kept).cast());
        }
    }
}
