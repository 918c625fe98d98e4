//! Any object's properties, by name and through its handlers.

use std::ptr;

use super::sys::{self, Header, Raw};
use super::{ClassRef, Object, Outcome, Text, Thrown, Value, check};

/// `$object->$name`, as seen by code in `scope`.
pub struct Field<'a> {
    object: &'a Object,
    scope: ClassRef,
    name: Text,
}

impl<'a> Field<'a> {
    pub fn seen_from(scope: ClassRef, object: &'a Object, name: Text) -> Self {
        Self { object, scope, name }
    }

    /// A property as the object's own class sees it.
    pub fn of(object: &'a Object, name: &str) -> Self {
        Self::seen_from(object.class(), object, Text::new(name))
    }

    pub fn name(&self) -> &Text {
        &self.name
    }

    /// Runs a handler with the scope in force. Userland that the handler calls has its own.
    fn in_scope<R>(&self, handler: impl FnOnce(*mut sys::zend_object, *mut sys::zend_string) -> R) -> Outcome<R> {
        check()?;
        // SAFETY: the executor globals are this thread's, as in `zend_read_property_ex`.
        let result = unsafe {
            let outer = (*sys::executor()).fake_scope;
            (*sys::executor()).fake_scope = self.scope.as_ptr();
            let result = handler(self.object.as_ptr(), self.name.as_ptr());
            (*sys::executor()).fake_scope = outer;
            result
        };
        check().map(|()| result)
    }

    pub fn read(&self) -> Outcome<Value> {
        self.read_in_mode(sys::BP_VAR_R)
    }

    pub fn read_or_null(&self) -> Outcome<Value> {
        self.read_in_mode(sys::BP_VAR_IS)
    }

    fn read_in_mode(&self, mode: u32) -> Outcome<Value> {
        let read = self.object.handlers().read_property.expect("a required handler");
        let mut computed = Value::UNDEFINED;
        let buffer = computed.as_mut_ptr();
        // SAFETY: the handler returns a valid value, in `computed` or elsewhere, copied at once.
        self.in_scope(|object, name| unsafe {
            Value::copy_of(read(object, name, mode as i32, ptr::null_mut(), buffer).cast())
        })
    }

    pub fn write(&self, mut value: Value) -> Outcome {
        let write = self.object.handlers().write_property.expect("a required handler");
        // SAFETY: the handler copies the value.
        self.in_scope(|object, name| unsafe {
            write(object, name, value.as_mut_ptr(), ptr::null_mut());
        })
    }

    pub fn unset(&self) -> Outcome {
        let unset = self.object.handlers().unset_property.expect("a required handler");
        // SAFETY: the object and the name are live.
        self.in_scope(|object, name| unsafe { unset(object, name, ptr::null_mut()) })
    }

    /// PHP's `isset`.
    pub fn is_set(&self) -> Outcome<bool> {
        self.has(sys::ZEND_PROPERTY_ISSET)
    }

    /// PHP's `property_exists`.
    pub fn exists(&self) -> Outcome<bool> {
        Ok(self.declaration().is_some() || self.has(sys::ZEND_PROPERTY_EXISTS)?)
    }

    fn has(&self, test: u32) -> Outcome<bool> {
        let has = self.object.handlers().has_property.expect("a required handler");
        // SAFETY: the object and the name are live.
        self.in_scope(|object, name| unsafe { has(object, name, test as i32, ptr::null_mut()) != 0 })
    }

    fn declaration(&self) -> Option<*mut sys::zend_property_info> {
        let class = self.object.class().as_ptr();
        // SAFETY: the class is live, and the table holds property info.
        unsafe { sys::find_pointer(&raw const (*class).properties_info, self.name.as_ptr()) }
    }

    /// Whether a write would make a dynamic property that the class has not asked for.
    pub fn is_unexpected(&self) -> Outcome<bool> {
        let class = self.object.class().as_ptr();
        // SAFETY: the class is live.
        let (flags, setter) = unsafe { ((*class).ce_flags, (*class).__set) };
        let decided = sys::ZEND_ACC_ALLOW_DYNAMIC_PROPERTIES | sys::ZEND_ACC_NO_DYNAMIC_PROPERTIES;
        let is_mangled = self.name.as_bytes().first() == Some(&0);
        Ok(flags & decided == 0 && setter.is_null() && !is_mangled && !self.exists()?)
    }

    /// Writes, without PHP's deprecation if this makes a dynamic property.
    pub fn write_quietly(&self, value: Value) -> Outcome {
        if !self.is_unexpected()? {
            return self.write(value);
        }
        let object = self.object.as_ptr();
        // SAFETY: the name is neither declared nor present, so no value is replaced. A table that
        // is shared is copied first, as `zend_std_write_property` does.
        unsafe {
            let header = sys::zend_std_get_properties(object).cast::<Header>();
            if (*header).refcount > 1 {
                (*header).refcount -= u32::from((*header).flags & sys::GC_IMMUTABLE == 0);
                (*object).properties = sys::zend_array_dup(header.cast());
            }
            let mut raw = value.into_raw();
            sys::zend_hash_update((*object).properties, self.name.as_ptr(), &raw mut raw);
        }
        Ok(())
    }

    /// `&$object->$name`. A property that cannot be referenced gives a reference to a copy.
    pub fn reference(&self) -> Outcome<Value> {
        let locate = self.object.handlers().get_property_ptr_ptr.ok_or(Thrown::PENDING)?;
        // SAFETY: the handler returns null, the error value or the property's place, which is used
        // before any userland code runs.
        let reference = self.in_scope(|object, name| unsafe {
            let place = locate(object, name, sys::BP_VAR_W as i32, ptr::null_mut()).cast::<Raw>();
            let is_usable = check().is_ok()
                && !place.is_null()
                && (sys::IS_NULL..=sys::IS_REFERENCE).contains(&((*place).type_info & 0xff));
            is_usable.then(|| self.bind(place))
        })?;
        reference.map_or_else(|| self.read().map(into_reference), Ok)
    }

    unsafe fn bind(&self, place: *mut Raw) -> Value {
        // SAFETY: the caller passes this property's place. A reference to a typed property must
        // list it as a source, which is how PHP goes on checking the type.
        unsafe {
            if (*place).type_info & 0xff != sys::IS_REFERENCE {
                let reference = into_reference(Value::from_raw(*place)).into_raw();
                (*place).payload = reference.payload;
                (*place).type_info = reference.type_info;
                if let Some(info) = self.typed_declaration_at(place) {
                    let reference = reference.payload.counted.cast::<sys::zend_reference>();
                    sys::zend_ref_add_type_source((&raw mut (*reference).sources).cast(), info);
                }
            }
            (*place.cast::<Value>()).clone()
        }
    }

    fn typed_declaration_at(&self, place: *mut Raw) -> Option<*mut sys::zend_property_info> {
        let (object, class) = (self.object.as_ptr(), self.object.class());
        // SAFETY: the index is below the slot count, and a declaration is null or live.
        unsafe {
            let index = (0..class.slot_count()).find(|&index| sys::slot_at(object, index) == place)?;
            let info = sys::declaration_at(object, index);
            (info.as_ref()?.type_.type_mask != 0).then_some(info)
        }
    }
}

fn into_reference(value: Value) -> Value {
    // SAFETY: as `ZVAL_NEW_REF`: a block from PHP's allocator, one count, and no type sources.
    unsafe {
        let layout = std::alloc::Layout::new::<sys::zend_reference>();
        let reference = ext_php_rs::alloc::emalloc(layout).cast::<sys::zend_reference>();
        reference.write_bytes(0, 1);
        let not_collectable = 1 << 4;
        reference.cast::<Header>().write(Header { refcount: 1, flags: sys::IS_REFERENCE | not_collectable });
        (&raw mut (*reference).val).cast::<Raw>().write(value.into_raw());
        Value::from_counted(sys::IS_REFERENCE_EX, reference)
    }
}
