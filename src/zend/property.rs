//! Declared properties of native objects.
//!
//! A slot that holds a plain value of the expected type is used directly. One that is unset, a
//! reference or hooked goes through the standard handlers, and so behaves as it does in userland.

use super::declare::{Property, TYPE_ERROR};
use super::enums;
use super::hint::{likely, rarely};
use super::sys::{self, Raw};
use super::{Enum, Field, Instance, Native, Object, Outcome, Text, Thrown, Value};

impl<T: Native, const DIRECT: bool> Instance<T, DIRECT> {
    #[inline(always)]
    fn direct_slot(&self, property: &Property) -> Option<*mut Raw> {
        // SAFETY: the position is below the class's slot count.
        likely((DIRECT && property.position < T::SLOTS) || property.position < self.direct_slots())
            .then(|| unsafe { sys::slot_at(self.as_ptr(), property.position as usize) })
    }

    /// The slot, if it can be used directly and holds a value with this type info.
    #[inline(always)]
    fn slot_holding(&self, property: &Property, type_info: u32) -> Option<*mut Raw> {
        // SAFETY: the slot is this object's.
        self.direct_slot(property).filter(|&slot| likely(unsafe { (*slot).type_info } == type_info))
    }

    /// Looks at a slot in place. `look` must not run userland code, so this stays private.
    #[inline(always)]
    fn glance<R>(&self, property: &Property, look: impl FnOnce(&Value) -> Option<R>) -> Option<R> {
        // SAFETY: a slot holds a valid value, and nothing can change it during `look`.
        look(unsafe { &*self.direct_slot(property)?.cast() })
    }

    fn field(&self, property: &Property) -> Field<'_> {
        // SAFETY: the name is permanent.
        self.field_from(self.class(), unsafe { Text::share(property.key.get()) })
    }

    #[inline(always)]
    fn read_as<R>(&self, property: &Property, look: impl Fn(&Value) -> Option<R> + Copy) -> Outcome<R> {
        match self.glance(property, look) {
            Some(found) => Ok(found),
            None => {
                rarely();
                self.read_through_handler(property, look)
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn read_through_handler<R>(&self, property: &Property, look: impl Fn(&Value) -> Option<R>) -> Outcome<R> {
        let value = self.get(property)?;
        look(&value).ok_or_else(|| wrong_type(property, &value))
    }

    #[cold]
    #[inline(never)]
    pub fn get(&self, property: &Property) -> Outcome<Value> {
        self.stored(property).map_or_else(|| self.field(property).read(), Ok)
    }

    /// As `$this->property ?? null`.
    pub fn get_or_null(&self, property: &Property) -> Outcome<Value> {
        self.stored(property).map_or_else(|| self.field(property).read_or_null(), Ok)
    }

    /// The value, if it can be had without running any code.
    #[inline]
    pub fn stored(&self, property: &Property) -> Option<Value> {
        // SAFETY: a slot holds a valid value.
        let value = unsafe { Value::copy_of(self.direct_slot(property)?) };
        (value.kind() != sys::IS_UNDEF).then_some(value)
    }

    #[inline(always)]
    pub fn int(&self, property: &Property) -> Outcome<i64> {
        self.read_as(property, Value::as_int)
    }

    #[inline(always)]
    pub fn number(&self, property: &Property) -> Outcome<f64> {
        self.read_as(property, Value::as_number)
    }

    #[inline(always)]
    pub fn flag(&self, property: &Property) -> Outcome<bool> {
        self.read_as(property, Value::as_bool)
    }

    #[inline(always)]
    pub fn object(&self, property: &Property) -> Outcome<Object> {
        self.read_as(property, |value| value.as_object().cloned())
    }

    #[inline(always)]
    pub fn optional_object(&self, property: &Property) -> Outcome<Option<Object>> {
        match self.glance(property, |value| value.as_object().cloned()) {
            Some(object) => Ok(Some(object)),
            None => {
                rarely();
                self.get(property).map(Value::into_object)
            }
        }
    }

    #[inline(always)]
    pub fn is_null(&self, property: &Property) -> Outcome<bool> {
        self.read_as(property, |value| match value.kind() {
            sys::IS_UNDEF | sys::IS_REFERENCE => None,
            kind => Some(kind == sys::IS_NULL),
        })
    }

    #[inline(always)]
    pub fn native<U: Native>(&self, property: &Property) -> Outcome<Instance<U>> {
        self.read_as(property, |value| value.as_object()?.as_native().cloned())
    }

    /// What the `WeakReference` in a property points to. `None` if the property is null.
    #[inline(always)]
    pub fn referent(&self, property: &Property) -> Outcome<Option<Option<Object>>> {
        match self.glance(property, |value| value.as_object()?.referent()) {
            Some(object) => Ok(Some(Some(object))),
            None => {
                rarely();
                Ok(self.get(property)?.as_object().map(Object::referent))
            }
        }
    }

    /// For a property that [`Native::created`] fills with a case, which loads them all.
    #[inline(always)]
    pub fn is_case(&self, property: &Property, case: impl Enum) -> Outcome<bool> {
        Ok(enums::is_pointer_to(case, self.read_as(property, |value| value.pointer(sys::IS_OBJECT))?))
    }

    /// The caller vouches that the value has the property's type.
    #[inline(always)]
    pub fn set(&self, property: &Property, value: impl Into<Value>) -> Outcome {
        let value = value.into();
        let Some(slot) = self.slot_holding(property, value.type_info()) else {
            return self.set_in_any_slot(property, value);
        };
        // SAFETY: the slot is this object's, and has the value's type. The old value goes only after
        // the new one is in, because its destructor can look.
        unsafe { value.replace_like(slot) };
        Ok(())
    }

    /// For a value whose type PHP has to check.
    pub fn set_checked(&self, property: &Property, value: impl Into<Value>) -> Outcome {
        let value = value.into();
        match property.holds.admits(&value) {
            true => self.set(property, value),
            false => self.field(property).write(value),
        }
    }

    /// As [`Self::set`], for a property that is usually null.
    #[inline(always)]
    pub fn fill(&self, property: &Property, value: impl Into<Value>) -> Outcome {
        let Some(slot) = self.slot_holding(property, sys::IS_NULL) else {
            return self.set_in_any_slot(property, value.into());
        };
        let new = value.into().into_raw();
        // SAFETY: the slot is this object's, and null owns nothing.
        unsafe { ((*slot).payload, (*slot).type_info) = (new.payload, new.type_info) };
        Ok(())
    }

    /// Sets a nullable property to null, and returns what it held, which is usually an object.
    #[inline(always)]
    pub fn empty(&self, property: &Property) -> Outcome<Value> {
        let Some(slot) = self.slot_holding(property, sys::IS_OBJECT_EX) else {
            let old = self.get_or_null(property)?;
            return self.set_in_any_slot(property, Value::NULL).map(|()| old);
        };
        // SAFETY: the slot is this object's, and its count of the object moves to the result.
        unsafe {
            (*slot).type_info = sys::IS_NULL;
            Ok(Value::from_counted(sys::IS_OBJECT_EX, (*slot).payload.counted))
        }
    }

    #[cold]
    #[inline(never)]
    fn set_in_any_slot(&self, property: &Property, value: Value) -> Outcome {
        let Some(slot) = self.direct_slot(property) else {
            return self.field(property).write(value);
        };
        // SAFETY: the slot is this object's, and its count of the old value moves to `old`.
        unsafe {
            let old = *slot;
            match old.type_info & 0xff {
                sys::IS_UNDEF if old.extra & sys::PROPERTY_NEVER_SET != 0 => self.initialize(property, value),
                sys::IS_UNDEF | sys::IS_REFERENCE => return self.field(property).write(value),
                _ => {
                    *slot = Raw { extra: old.extra, ..value.into_raw() };
                    drop(Value::from_raw(old));
                }
            }
        }
        Ok(())
    }

    /// Gives a property that was never set its first value. No hook or magic method runs.
    ///
    /// The caller vouches that the value has the property's type.
    pub fn initialize(&self, property: &Property, value: impl Into<Value>) {
        let position = property.position as usize;
        assert!(position < self.class().slot_count());
        let value = value.into();
        // SAFETY: the position is in range, and an undefined slot owns nothing. Its `extra` holds
        // the flag that says it was never set.
        unsafe {
            let slot = sys::slot_at(self.as_ptr(), position);
            if (*slot).type_info == sys::IS_UNDEF {
                *slot = Raw { extra: 0, ..value.into_raw() };
            }
        }
    }
}

#[cold]
fn wrong_type(property: &Property, value: &Value) -> Thrown {
    let (name, found) = (property.name.to_string_lossy(), value.type_name());
    TYPE_ERROR.throw(format_args!("Property ${name} cannot be used while it holds {found}"))
}
