//! An owned PHP value.

use std::ffi::CStr;
use std::mem::ManuallyDrop;

use super::sys::{self, Header, Payload, Raw};
use super::{Object, Text};

#[repr(transparent)]
pub struct Value(Raw);

impl Value {
    pub const NULL: Self = Self::plain(sys::IS_NULL, 0);
    pub(super) const UNDEFINED: Self = Self::plain(sys::IS_UNDEF, 0);

    const fn plain(type_info: u32, int: i64) -> Self {
        Self(Raw { payload: Payload { int }, type_info, extra: 0 })
    }

    /// # Safety
    /// `counted` is a live value of that type, and the caller gives up one count of it.
    pub(super) unsafe fn from_counted<T>(type_info: u32, counted: *mut T) -> Self {
        let counted = counted.cast::<Header>();
        Self(Raw { payload: Payload { counted }, type_info, extra: 0 })
    }

    /// # Safety
    /// `raw` is a valid value, and the caller gives up one count of it.
    pub(super) unsafe fn from_raw(raw: Raw) -> Self {
        Self(raw)
    }

    /// A copy of what is stored at `place`, seen through any reference.
    ///
    /// # Safety
    /// `place` points to a valid value.
    pub(super) unsafe fn copy_of(place: *const Raw) -> Self {
        // SAFETY: `Value` is a transparent `Raw`, and nothing runs while it is borrowed.
        unsafe { (*place.cast::<Self>()).dereferenced().clone() }
    }

    pub(super) fn into_raw(self) -> Raw {
        ManuallyDrop::new(self).0
    }

    /// For a function that only reads it. PHP leaves the `const` off many of those.
    pub(super) fn as_ptr(&self) -> *mut Raw {
        (&raw const self.0).cast_mut()
    }

    pub(super) fn as_mut_ptr(&mut self) -> *mut Raw {
        &raw mut self.0
    }

    pub(super) fn kind(&self) -> u32 {
        self.0.type_info & 0xff
    }

    /// The counted payload, if the value is of this kind.
    pub(super) fn pointer<T>(&self, kind: u32) -> Option<*mut T> {
        // SAFETY: every bit pattern is a valid raw pointer.
        (self.kind() == kind).then_some(unsafe { self.0.payload.counted.cast() })
    }

    /// The result lasts only until userland next runs, so it stays in this module.
    fn dereferenced(&self) -> &Self {
        match self.pointer::<sys::zend_reference>(sys::IS_REFERENCE) {
            // SAFETY: `self` keeps the reference alive.
            Some(reference) => unsafe { &*(&raw const (*reference).val).cast() },
            None => self,
        }
    }

    pub(super) fn into_dereferenced(self) -> Self {
        match self.kind() {
            sys::IS_REFERENCE => self.dereferenced().clone(),
            _ => self,
        }
    }

    pub fn is_null(&self) -> bool {
        self.kind() <= sys::IS_NULL
    }

    /// PHP's `===`.
    pub fn is_identical(&self, other: &Self) -> bool {
        // SAFETY: both values are valid, and the engine only reads them.
        unsafe { sys::zend_is_identical(self.as_ptr(), other.as_ptr()) }
    }

    pub fn is_array(&self) -> bool {
        self.kind() == sys::IS_ARRAY
    }

    pub fn as_bool(&self) -> Option<bool> {
        matches!(self.kind(), sys::IS_FALSE | sys::IS_TRUE).then_some(self.kind() == sys::IS_TRUE)
    }

    pub fn as_int(&self) -> Option<i64> {
        // SAFETY: every bit pattern is a valid integer.
        (self.kind() == sys::IS_LONG).then_some(unsafe { self.0.payload.int })
    }

    /// An `int` or a `float`.
    pub fn as_number(&self) -> Option<f64> {
        // SAFETY: every bit pattern is a valid float.
        let float = || (self.kind() == sys::IS_DOUBLE).then_some(unsafe { self.0.payload.float });
        self.as_int().map(|int| int as f64).or_else(float)
    }

    pub fn as_text(&self) -> Option<&Text> {
        // SAFETY: `Text` is a transparent string pointer, which is the payload.
        (self.kind() == sys::IS_STRING).then(|| unsafe { &*self.as_ptr().cast() })
    }

    pub fn as_object(&self) -> Option<&Object> {
        // SAFETY: `Object` is a transparent object pointer, which is the payload.
        (self.kind() == sys::IS_OBJECT).then(|| unsafe { &*self.as_ptr().cast() })
    }

    pub fn try_into_object(self) -> Result<Object, Self> {
        let Some(object) = self.pointer(sys::IS_OBJECT) else {
            return Err(self);
        };
        std::mem::forget(self);
        // SAFETY: the count that `self` held moves to the result.
        Ok(unsafe { Object::from_owned(object) })
    }

    pub fn into_object(self) -> Option<Object> {
        self.try_into_object().ok()
    }

    /// The type as PHP's error messages name it.
    pub fn type_name(&self) -> String {
        match self.as_object() {
            Some(object) => object.class().to_string(),
            // SAFETY: the engine returns a static C string for any value that is not an object.
            None => unsafe { CStr::from_ptr(sys::zend_zval_type_name(self.as_ptr())) }.to_string_lossy().into_owned(),
        }
    }
}

impl Clone for Value {
    fn clone(&self) -> Self {
        if self.0.type_info & sys::COUNTED != 0 {
            // SAFETY: the flag says that the payload is counted, and `self` keeps it alive.
            unsafe { (*self.0.payload.counted).refcount += 1 };
        }
        Self(Raw { extra: 0, ..self.0 })
    }
}

impl Drop for Value {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: gives up the one count that `self` owns.
        unsafe {
            match self.0.type_info {
                sys::IS_OBJECT_EX => Object::release(self.0.payload.counted),
                other if other & sys::COUNTED != 0 => sys::zval_ptr_dtor(self.as_mut_ptr()),
                _ => {}
            }
        }
    }
}

impl From<()> for Value {
    fn from((): ()) -> Self {
        Self::NULL
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::plain(if flag { sys::IS_TRUE } else { sys::IS_FALSE }, 0)
    }
}

impl From<i64> for Value {
    fn from(int: i64) -> Self {
        Self::plain(sys::IS_LONG, int)
    }
}

impl From<f64> for Value {
    fn from(float: f64) -> Self {
        Self::plain(sys::IS_DOUBLE, float.to_bits() as i64)
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::NULL, Into::into)
    }
}
