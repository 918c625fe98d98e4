//! Objects that only the process that made them may use or free, such as a driver's connection.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;

use super::sys::{self, Header};
use super::{Object, ObjectId, Trace, Tracer, request};
use crate::os::fork;

/// A forked child cannot get at the object, and never frees it: that would end the parent's session.
pub struct PerProcess {
    object: ManuallyDrop<Object>,
    is_own: fork::Flag,
}

impl PerProcess {
    pub fn new(object: Object) -> Self {
        fork::call_in_child(skip_inherited_destructors);
        request::state().per_process.entries.borrow_mut().insert(object.id(), fork::Flag::raised());
        Self { object: ManuallyDrop::new(object), is_own: fork::Flag::raised() }
    }

    /// `None` in a forked child.
    pub fn get(&self) -> Option<&Object> {
        self.is_own.get().then_some(&self.object)
    }
}

impl Drop for PerProcess {
    fn drop(&mut self) {
        if self.get().is_some() {
            request::state().per_process.entries.borrow_mut().remove(&self.object.id());
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.object) };
        }
    }
}

// SAFETY: `self` owns one count. A child hides it, so that the collector never frees the object.
unsafe impl Trace for PerProcess {
    fn trace(&self, tracer: &mut Tracer) {
        if let Some(object) = self.get() {
            object.trace(tracer);
        }
    }
}

/// A script's end runs every destructor, and no hook is sure to come before that.
fn skip_inherited_destructors() {
    request::state().per_process.mark_inherited(sys::IS_OBJ_DESTRUCTOR_CALLED);
}

#[derive(Default)]
pub(super) struct Register {
    /// The id of each such object, and whether this process made it.
    entries: RefCell<BTreeMap<ObjectId, fork::Flag>>,
}

impl Register {
    /// At the end of a request PHP frees every object, whoever holds it, unless it is marked as freed.
    pub fn abandon_inherited(&self) {
        self.mark_inherited(sys::IS_OBJ_DESTRUCTOR_CALLED | sys::IS_OBJ_FREE_CALLED);
    }

    fn mark_inherited(&self, flags: u32) {
        let Ok(entries) = self.entries.try_borrow() else { return };
        let inherited = entries.iter().filter(|(_, is_own)| !is_own.get());
        for object in inherited.filter_map(|(id, _)| id.object()) {
            // SAFETY: the object is live, and stays whole, because this count is never given back.
            unsafe { (*object.into_ptr().cast::<Header>()).flags |= flags };
        }
    }

    pub fn clear(&self) {
        self.entries.take();
    }
}
