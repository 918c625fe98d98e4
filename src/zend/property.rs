//! Declared properties of native objects.
//!
//! A slot that holds a plain value is used directly. One that is unset, a reference or hooked goes
//! through the standard handlers, and so behaves as it does in userland. Every write is checked
//! against the type that the object's own class declares for the slot.

use std::ptr::NonNull;

use super::declare::{Property, PropertyOf, TYPE_ERROR};
use super::native::slot_bit;
use super::sys::{self, Raw};
use super::{Enum, Field, Instance, Native, Object, Outcome, Text, Thrown, Value, enums, referent, request};

impl<T: Native> Instance<T> {
    fn direct_slot(&self, property: &PropertyOf<T>) -> Option<*mut Raw> {
        // SAFETY: the bit of a slot that the class lacks is set.
        (self.quirks() & slot_bit(property.position) == 0)
            .then(|| unsafe { sys::slot_at(self.as_ptr(), property.position as usize) })
    }

    /// Looks at a slot in place. `look` must not run userland code, so this stays private.
    fn glance<R>(&self, property: &PropertyOf<T>, look: impl FnOnce(&Value) -> Option<R>) -> Option<R> {
        // SAFETY: a slot holds a valid value, and nothing can change it during `look`.
        look(unsafe { &*self.direct_slot(property)?.cast() })
    }

    fn field(&self, property: &PropertyOf<T>) -> Field<'_> {
        // SAFETY: the name is permanent.
        Field::seen_from(self.class(), self, unsafe { Text::share(property.key.get()) })
    }

    #[inline]
    fn read_as<R>(&self, property: &PropertyOf<T>, look: impl Fn(&Value) -> Option<R> + Copy) -> Outcome<R> {
        self.glance(property, look).map_or_else(|| self.read_through_handler(property, look), Ok)
    }

    #[inline(never)]
    fn read_through_handler<R>(&self, property: &PropertyOf<T>, look: impl Fn(&Value) -> Option<R>) -> Outcome<R> {
        let value = self.get(property)?;
        look(&value).ok_or_else(|| wrong_type(property, &value))
    }

    pub fn get(&self, property: &PropertyOf<T>) -> Outcome<Value> {
        self.stored(property).map_or_else(|| self.field(property).read(), Ok)
    }

    /// As `$this->property ?? null`.
    pub fn get_or_null(&self, property: &PropertyOf<T>) -> Outcome<Value> {
        self.stored(property).map_or_else(|| self.field(property).read_or_null(), Ok)
    }

    /// The value, if it can be had without running any code.
    pub fn stored(&self, property: &PropertyOf<T>) -> Option<Value> {
        // SAFETY: a slot holds a valid value.
        let value = unsafe { Value::copy_of(self.direct_slot(property)?) };
        (value.kind() != sys::IS_UNDEF).then_some(value)
    }

    #[inline]
    pub fn int(&self, property: &PropertyOf<T>) -> Outcome<i64> {
        self.read_as(property, Value::as_int)
    }

    #[inline]
    pub fn number(&self, property: &PropertyOf<T>) -> Outcome<f64> {
        self.read_as(property, Value::as_number)
    }

    #[inline]
    pub fn flag(&self, property: &PropertyOf<T>) -> Outcome<bool> {
        self.read_as(property, Value::as_bool)
    }

    #[inline]
    pub fn object(&self, property: &PropertyOf<T>) -> Outcome<Object> {
        self.read_as(property, |value| value.as_object().cloned())
    }

    #[inline]
    pub fn optional_object(&self, property: &PropertyOf<T>) -> Outcome<Option<Object>> {
        self.read_as(property, |value| is_direct(value).then(|| value.as_object().cloned()))
    }

    #[inline]
    pub fn is_null(&self, property: &PropertyOf<T>) -> Outcome<bool> {
        self.read_as(property, |value| is_direct(value).then(|| value.is_null()))
    }

    #[inline]
    pub fn native<U: Native>(&self, property: &PropertyOf<T>) -> Outcome<Instance<U>> {
        self.read_as(property, |value| Instance::cast(value.as_object()?).cloned())
    }

    /// What the `WeakReference` in a property points to. `None` if the property is null.
    pub fn referent(&self, property: &PropertyOf<T>) -> Outcome<Option<Option<Object>>> {
        self.read_as(property, |value| is_direct(value).then(|| value.as_object().map(referent)))
    }

    /// For a property that [`Native::created`] fills with a case, which loads them all.
    #[inline]
    pub fn is_case(&self, property: &PropertyOf<T>, case: impl Enum) -> Outcome<bool> {
        Ok(self.read_as(property, |value| value.pointer(sys::IS_OBJECT))? == enums::known(case).get())
    }

    #[inline]
    pub fn set(&self, property: &PropertyOf<T>, value: impl Into<Value>) -> Outcome {
        let value = value.into();
        // Most writes put an int in place of an int.
        if let Some((slot, int)) = self.direct_slot(property).zip(value.as_int())
            && self.glance(property, Value::as_int).is_some()
        {
            // SAFETY: the slot is this object's, and keeps its type.
            unsafe { (*slot).payload.int = int };
            return Ok(());
        }
        self.set_value(property, value)
    }

    fn set_value(&self, property: &PropertyOf<T>, mut value: Value) -> Outcome {
        // SAFETY: the slot is this object's.
        let is_plain = |&slot: &*mut Raw| match unsafe { *slot } {
            old if old.type_info == sys::IS_UNDEF => old.extra & sys::IS_PROP_UNINIT != 0,
            old => old.type_info & 0xff != sys::IS_REFERENCE,
        };
        let Some(slot) = self.direct_slot(property).filter(is_plain) else {
            return self.field(property).write(value);
        };
        // SAFETY: the slot is this object's, and the value has its type. The old value goes only
        // after the new one is in, because its destructor can look.
        unsafe {
            let is_alike = |(old, new): (&Object, &Object)| old.class() == new.class();
            if !(*slot.cast::<Value>()).as_object().zip(value.as_object()).is_some_and(is_alike) {
                self.verify(property, &mut value)?;
            }
            drop(Value::from_raw(slot.replace(Raw { extra: 0, ..value.into_raw() })));
        }
        Ok(())
    }

    /// Sets a nullable property to null, and returns what it held.
    pub fn empty(&self, property: &PropertyOf<T>) -> Outcome<Value> {
        let old = self.get_or_null(property)?;
        self.set(property, Value::NULL).map(|()| old)
    }

    /// Gives a property that was never set its first value. No hook or magic method runs.
    pub fn initialize(&self, property: &PropertyOf<T>, value: impl Into<Value>) {
        let (position, mut value) = (property.position as usize, value.into());
        assert!(position < self.class().slot_count());
        // SAFETY: the position is in range, the value has the slot's type, and an undefined slot
        // owns nothing. Its `extra` holds the flag that says it was never set.
        unsafe {
            let slot = sys::slot_at(self.as_ptr(), position);
            if (*slot).type_info == sys::IS_UNDEF && self.verify(property, &mut value).is_ok() {
                *slot = Raw { extra: 0, ..value.into_raw() };
            }
        }
    }

    /// PHP's strict check of a property's type. It runs no userland code unless it throws.
    ///
    /// # Safety
    /// The class has a slot at the property's position.
    unsafe fn verify(&self, property: &PropertyOf<T>, value: &mut Value) -> Outcome {
        // SAFETY: as the caller promises. The engine wants a typed property and no reference.
        let fits = unsafe {
            let info = sys::declaration_at(self.as_ptr(), property.position as usize);
            let (mask, kind) = (info.as_ref().map_or(0, |info| info.type_.type_mask), value.kind());
            let class = value.as_object().map(|object| object.class().as_ptr());
            let mut ask = || is_direct(value) && sys::zend_verify_property_type(info, value.as_mut_ptr(), true);
            mask == 0
                || mask & 1 << kind != 0
                || match class {
                    Some(class) => {
                        request::state().memo.get(info, class, || ask().then(NonNull::<()>::dangling)).is_some()
                    }
                    None => ask(),
                }
        };
        if fits { Ok(()) } else { Err(Thrown::PENDING) }
    }
}

fn is_direct(value: &Value) -> bool {
    !matches!(value.kind(), sys::IS_UNDEF | sys::IS_REFERENCE)
}

fn wrong_type(property: &Property, value: &Value) -> Thrown {
    let (name, found) = (property.name.to_string_lossy(), value.type_name());
    TYPE_ERROR.throw(format_args!("Property ${name} cannot be used while it holds {found}"))
}
