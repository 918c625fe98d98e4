//! Ways to point at an object without keeping it alive.

use super::declare::{WEAK_MAP, WEAK_REFERENCE};
use super::hint::need;
use super::sys::{self, Header, zend_object};
use super::{Object, Outcome, Thrown, Value, check};

/// An object's `spl_object_id`. PHP reuses ids, so check that what comes back is what was meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId(pub(super) u32);

impl ObjectId {
    pub fn object(self) -> Option<Object> {
        // SAFETY: the store has only objects whose memory is there.
        unsafe { revive(self.address()?) }
    }

    /// It takes no count, and so cannot start the collector.
    #[inline]
    pub(super) fn address(self) -> Option<*mut zend_object> {
        // SAFETY: ids from 1 to below `top` have a bucket. A set low bit marks it as vacant.
        unsafe {
            let store = &raw const (*sys::executor()).objects_store;
            let object = (1..(*store).top).contains(&self.0).then(|| *(*store).object_buckets.add(self.0 as usize));
            object.filter(|object| object.addr() & 1 == 0)
        }
    }

    /// The ids of all the objects that there have been at once.
    pub fn all() -> impl Iterator<Item = Self> {
        // SAFETY: the executor globals are this thread's.
        (1..unsafe { (*sys::executor()).objects_store.top }).map(Self)
    }
}

/// A count of `object`, unless it is null or is being freed.
#[inline]
pub(super) unsafe fn revive(object: *mut zend_object) -> Option<Object> {
    // SAFETY: the caller passes null or an object whose memory is still there.
    unsafe {
        let flags = object.cast::<Header>().as_ref()?.flags;
        (flags & sys::IS_OBJ_FREE_CALLED == 0).then(|| Object::share(object))
    }
}

pub fn weak_reference(object: &Object) -> Outcome<Object> {
    let reference = WEAK_REFERENCE.call_named(c"create", &[object.into()])?;
    reference.into_object().ok_or(Thrown::PENDING)
}

/// `WeakReference::get()`, without the cost of a call. Other objects refer to nothing.
#[inline(always)]
pub fn referent(reference: &Object) -> Option<Object> {
    let offset = size_of::<*mut zend_object>();
    need!(WEAK_REFERENCE.is_class_of(reference), reference.handlers().offset as usize == offset);
    // SAFETY: a `zend_weakref` is the referent's pointer and then the object, which the offset
    // bears out. The engine clears the pointer before the referent's memory goes.
    unsafe { revive(*reference.as_ptr().byte_sub(offset).cast::<*mut zend_object>()) }
}

#[derive(Clone, derive_more::Into)]
#[into(Value)]
pub struct WeakMap(Object);

impl WeakMap {
    pub fn new() -> Outcome<Self> {
        WEAK_MAP.require()?.allocate().map(Self)
    }

    pub fn of(object: Object) -> Option<Self> {
        object.class().is(&WEAK_MAP).then_some(Self(object))
    }

    pub fn get(&self, key: &Object) -> Option<Value> {
        let read = self.0.handlers().read_dimension?;
        let (mut key, mut unused) = (Value::from(key), Value::UNDEFINED);
        // SAFETY: in this mode a `WeakMap` returns its entry, or null and throws nothing.
        unsafe {
            let (key, unused) = (key.as_mut_ptr(), unused.as_mut_ptr());
            let found = read(self.0.as_ptr(), key, sys::BP_VAR_IS as i32, unused);
            (!found.is_null()).then(|| Value::copy_of(found.cast()))
        }
    }

    pub fn insert(&self, key: &Object, mut value: Value) -> Outcome {
        let write = self.0.handlers().write_dimension.expect("a required handler");
        let mut key = Value::from(key);
        // SAFETY: the handler copies the value, and takes an object as the key.
        unsafe { write(self.0.as_ptr(), key.as_mut_ptr(), value.as_mut_ptr()) };
        check()
    }

    pub fn remove(&self, key: &Object) -> Outcome {
        let unset = self.0.handlers().unset_dimension.expect("a required handler");
        let mut key = Value::from(key);
        // SAFETY: the handler takes an object as the key, present or not.
        unsafe { unset(self.0.as_ptr(), key.as_mut_ptr()) };
        check()
    }
}
