//! Properties read and written in place, for the warm path.
//!
//! Nothing here throws or calls PHP. Whatever is not as expected gives `None` or `false`.

use std::mem::ManuallyDrop;

use derive_more::Deref;

use super::declare::{PropertyOf, Signature};
use super::hint::{likely, need, usually};
use super::native::NOT_PLAIN;
use super::sys::{self, Header, Raw, zend_object};
use super::{Enum, Instance, Native, Object, Value, enums, referent};

/// An object whose first `T::SLOTS` slots exist and have no hooks.
#[derive(Deref)]
#[repr(transparent)]
pub struct Plain<T>(Instance<T>);

/// A short-lived count. Giving it back spares the cycle collector its check.
#[derive(Deref)]
#[deref(forward)]
pub struct Pinned(ManuallyDrop<Object>);

impl<T: Native> Plain<T> {
    /// The object, if it carries a `T`, is plain, and overrides none of these methods.
    #[inline(always)]
    pub fn of<'a, const N: usize>(object: &'a Object, methods: [&Signature; N]) -> Option<&'a Self> {
        let native = usually(Instance::<T>::cast(object))?;
        let mut unwanted = NOT_PLAIN;
        for method in methods {
            unwanted |= 1 << method.position;
        }
        // SAFETY: `Plain` is a transparent `Instance`, and an object's class never changes.
        likely(native.quirks() & unwanted == 0).then(|| unsafe { &*std::ptr::from_ref(native).cast() })
    }

    #[inline(always)]
    fn slot(&self, property: &PropertyOf<T>) -> *mut Raw {
        assert!(property.position < T::SLOTS);
        // SAFETY: the object has that many slots.
        unsafe { sys::slot_at(self.as_ptr(), property.position as usize) }
    }

    #[inline(always)]
    fn look<R>(&self, property: &PropertyOf<T>, look: impl FnOnce(&Value) -> Option<R>) -> Option<R> {
        // SAFETY: a slot holds a valid value, and no `look` in this file runs PHP code.
        usually(look(unsafe { &*self.slot(property).cast() }))
    }

    #[inline(always)]
    pub fn int(&self, property: &PropertyOf<T>) -> Option<i64> {
        self.look(property, Value::as_int)
    }

    #[inline(always)]
    pub fn number(&self, property: &PropertyOf<T>) -> Option<f64> {
        self.look(property, Value::as_number)
    }

    #[inline(always)]
    pub fn flag(&self, property: &PropertyOf<T>) -> Option<bool> {
        self.look(property, Value::as_bool)
    }

    #[inline(always)]
    pub fn holds_null(&self, property: &PropertyOf<T>) -> bool {
        self.look(property, |value| Some(value.kind() == sys::IS_NULL)) == Some(true)
    }

    #[inline(always)]
    pub fn holds_false(&self, property: &PropertyOf<T>) -> bool {
        self.look(property, |value| Some(value.kind() == sys::IS_FALSE)) == Some(true)
    }

    #[inline(always)]
    pub fn holds_case(&self, property: &PropertyOf<T>, case: impl Enum) -> bool {
        self.look(property, |value| value.pointer(sys::IS_OBJECT)) == Some(enums::known(case).get())
    }

    #[inline(always)]
    pub fn pin(&self, property: &PropertyOf<T>) -> Option<Pinned> {
        self.look(property, |value| value.as_object().map(Pinned::of))
    }

    /// What the `WeakReference` in a property points to.
    #[inline(always)]
    pub fn pin_referent(&self, property: &PropertyOf<T>) -> Option<Pinned> {
        self.look(property, |value| referent(value.as_object()?).map(|object| Pinned(ManuallyDrop::new(object))))
    }

    /// Changes a property from one case to another, and puts ints in place of ints. `None`, having done
    /// nothing, if any property holds something else.
    #[inline(always)]
    pub fn replace<E: Enum, const N: usize>(
        &self,
        (of_case, old, new): (&PropertyOf<T>, E, E),
        ints: [(&PropertyOf<T>, i64); N],
    ) -> Option<()> {
        let mut slots = [std::ptr::null_mut(); N];
        for index in 0..N {
            self.int(ints[index].0)?;
            slots[index] = self.slot(ints[index].0);
        }
        need!(self.holds_case(of_case, old));
        let (slot, new) = (self.slot(of_case), enums::known(new).get().cast::<Header>());
        // SAFETY: the slots are this object's, and keep their types. The cases of an enum are loaded
        // together, and their class keeps a count of each, so the old one's cannot reach zero.
        unsafe {
            (*std::mem::replace(&mut (*slot).payload.counted, new)).refcount -= 1;
            (*new).refcount += 1;
            for index in 0..N {
                (*slots[index]).payload.int = ints[index].1;
            }
        }
        Some(())
    }

    /// Moves an object out of a nullable property.
    #[inline(always)]
    pub fn take_object(&self, property: &PropertyOf<T>) -> Option<Object> {
        let object: *mut zend_object = self.look(property, |value| value.pointer(sys::IS_OBJECT))?;
        // SAFETY: the slot's type allows null, and its count of the object moves to the result.
        likely(self.declares(property, sys::IS_NULL)).then(|| unsafe {
            (*self.slot(property)).type_info = sys::IS_NULL;
            Object::from_owned(object)
        })
    }

    /// Does nothing unless the property holds null, and takes any object.
    #[inline(always)]
    pub fn put_object(&self, property: &PropertyOf<T>, object: &Object) {
        if likely(self.holds_null(property) && self.declares(property, sys::IS_OBJECT)) {
            let (slot, new) = (self.slot(property), Value::from(object).into_raw());
            // SAFETY: the slot's type allows the value, and null owns nothing.
            unsafe { ((*slot).payload, (*slot).type_info) = (new.payload, new.type_info) };
        }
    }

    #[inline(always)]
    fn declares(&self, property: &PropertyOf<T>, kind: u32) -> bool {
        // SAFETY: the callers have been through `slot`, which checks the position.
        unsafe { sys::declaration_at(self.as_ptr(), property.position as usize).as_ref() }
            .is_some_and(|info| info.type_.type_mask & 1 << kind != 0)
    }
}

impl Pinned {
    #[inline(always)]
    pub fn of(object: &Object) -> Self {
        Self(ManuallyDrop::new(object.clone()))
    }
}

impl Drop for Pinned {
    #[inline(always)]
    fn drop(&mut self) {
        let header = self.as_ptr().cast::<Header>();
        // SAFETY: gives up the one count that `self` owns.
        unsafe {
            (*header).refcount -= 1;
            if !likely((*header).refcount > 0) {
                super::object::free_or_mark(header);
            }
        }
    }
}
