//! A counted handle to a PHP object.

use std::ptr::NonNull;

use super::declare::{Class, ERROR};
use super::sys::{self, Header, zend_object};
use super::{ClassRef, ObjectId, Outcome, Value, check};

#[repr(transparent)]
#[derive(PartialEq, Eq)]
pub struct Object(NonNull<zend_object>);

impl Object {
    /// # Safety
    /// `object` is live, and the caller gives up one count of it.
    pub(super) unsafe fn from_owned(object: *mut zend_object) -> Self {
        // SAFETY: a live object is not null.
        Self(unsafe { NonNull::new_unchecked(object) })
    }

    /// # Safety
    /// `object` is live.
    pub(super) unsafe fn share(object: *mut zend_object) -> Self {
        // SAFETY: as the caller promises.
        unsafe {
            (*object.cast::<Header>()).refcount += 1;
            Self::from_owned(object)
        }
    }

    /// `OBJ_RELEASE`.
    ///
    /// # Safety
    /// The caller gives up one count of the object.
    #[inline]
    pub(super) unsafe fn release(object: *mut Header) {
        // SAFETY: as the caller promises.
        unsafe {
            (*object).refcount -= 1;
            if (*object).refcount == 0 || (*object).flags & sys::GC_NO_NEW_ROOT == 0 {
                free_or_mark(object);
            }
        }
    }

    pub(super) fn as_ptr(&self) -> *mut zend_object {
        self.0.as_ptr()
    }

    pub(super) fn into_ptr(self) -> *mut zend_object {
        std::mem::ManuallyDrop::new(self).as_ptr()
    }

    pub(super) fn handlers(&self) -> &sys::zend_object_handlers {
        // SAFETY: handler tables are static, and do not change after start-up.
        unsafe { &*(*self.as_ptr()).handlers }
    }

    #[inline]
    pub fn id(&self) -> ObjectId {
        // SAFETY: `self` keeps the object alive.
        ObjectId(unsafe { (*self.as_ptr()).handle })
    }

    pub fn class(&self) -> ClassRef {
        // SAFETY: a live object has a linked class.
        unsafe { ClassRef::from_ptr((*self.as_ptr()).ce) }
    }

    pub fn is_a(&self, class: &Class) -> bool {
        class.loaded().is_some_and(|class| self.class().is_a(class))
    }

    /// Whether its destructor has run. At shutdown that can happen while it is still in use.
    pub fn is_destructed(&self) -> bool {
        // SAFETY: `self` keeps the object alive.
        unsafe { (*self.as_ptr().cast::<Header>()).flags & sys::IS_OBJ_DESTRUCTOR_CALLED != 0 }
    }

    /// Whether nothing but `self` can reach it.
    pub fn is_unshared(&self) -> bool {
        // SAFETY: `self` keeps the object alive.
        let header = unsafe { &*self.as_ptr().cast::<Header>() };
        header.refcount == 1 && header.flags & sys::IS_OBJ_WEAKLY_REFERENCED == 0
    }

    /// How many references there are besides `self`. Weak ones do not count.
    pub fn other_references(&self) -> usize {
        // SAFETY: `self` keeps the object alive.
        unsafe { (*self.as_ptr().cast::<Header>()).refcount as usize - 1 }
    }

    /// PHP's `clone`.
    pub fn duplicate(&self) -> Outcome<Self> {
        check()?;
        let Some(clone) = self.handlers().clone_obj else {
            return Err(ERROR.throw(format_args!("{} cannot be cloned", self.class())));
        };
        // SAFETY: the handler returns a new object, even when it throws.
        let copy = unsafe { Self::from_owned(clone(self.as_ptr())) };
        check().map(|()| copy)
    }

    /// How many of the declared properties hold that object directly.
    pub fn properties_holding(&self, other: &Self) -> usize {
        // SAFETY: the index is below the class's slot count, and nothing runs while a slot is borrowed.
        let slot = |index| unsafe { &*sys::slot_at(self.as_ptr(), index).cast::<Value>() };
        (0..self.class().slot_count()).filter(|index| slot(*index).as_object() == Some(other)).count()
    }

    /// The names of the properties that no class has declared.
    pub fn undeclared_names(&self) -> Vec<super::Text> {
        // SAFETY: the object's table is null or live, and nothing runs during the walk. A declared property is indirect.
        unsafe {
            let table = (*self.as_ptr()).properties;
            let name_of = |(_, mut position)| {
                let mut key = Value::UNDEFINED;
                sys::zend_hash_get_current_key_zval_ex(table, key.as_mut_ptr(), &raw mut position);
                key.as_text().cloned()
            };
            super::array::walk(table)
                .filter(|(place, _)| (**place).type_info & 0xff != sys::IS_INDIRECT)
                .filter_map(name_of)
                .collect()
        }
    }

    /// What the declared properties hold, whatever their visibility. No hook runs.
    pub fn declared_values(&self) -> impl Iterator<Item = Value> {
        // SAFETY: the index is below the class's slot count, and each value is copied at once.
        let read = |index| unsafe { Value::copy_of(sys::slot_at(self.as_ptr(), index)) };
        (0..self.class().slot_count()).map(read)
    }
}

impl Clone for Object {
    fn clone(&self) -> Self {
        // SAFETY: `self` keeps the object alive.
        unsafe { Self::share(self.as_ptr()) }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: gives up the one count that `self` owns.
        unsafe { Self::release(self.as_ptr().cast()) }
    }
}

/// Being `extern "C"`, it cannot unwind, which spares every caller a clean-up path.
#[cold]
pub(super) unsafe extern "C" fn free_or_mark(header: *mut Header) {
    // SAFETY: the caller has just given up a count of this object.
    unsafe {
        match (*header).refcount {
            0 => sys::zend_objects_store_del(header.cast()),
            _ => sys::gc_possible_root(header.cast()),
        }
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        // SAFETY: the count that `object` held moves to the value.
        unsafe { Self::from_counted(sys::IS_OBJECT_EX, object.into_ptr()) }
    }
}

impl From<&Object> for Value {
    fn from(object: &Object) -> Self {
        object.clone().into()
    }
}
