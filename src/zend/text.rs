//! PHP strings. Unlike other values, they can be dropped without running userland code.

use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::sys::{self, Header, zend_string};
use super::{Outcome, Thrown, Value};

#[derive(derive_more::Display)]
#[display("{}", String::from_utf8_lossy(self.as_bytes()))]
#[repr(transparent)]
pub struct Text(NonNull<zend_string>);

impl Text {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        // SAFETY: the engine copies the bytes, and returns a new string or does not return.
        unsafe {
            let string = ext_php_rs::ffi::ext_php_rs_zend_string_init(bytes.as_ptr().cast(), bytes.len(), false);
            Self(NonNull::new_unchecked(string.cast()))
        }
    }

    /// PHP's `(string)` cast.
    pub fn cast(value: &Value) -> Outcome<Self> {
        // SAFETY: takes any valid value, and returns an owned string or null with an exception.
        unsafe { Self::from_owned(sys::zval_try_get_string_func(value.as_ptr())) }.ok_or(Thrown::PENDING)
    }

    /// # Safety
    /// `string` is null or live, and the caller gives up one count of it.
    pub(super) unsafe fn from_owned(string: *mut zend_string) -> Option<Self> {
        NonNull::new(string).map(Self)
    }

    /// # Safety
    /// `string` is live.
    pub(super) unsafe fn share(string: *mut zend_string) -> Self {
        // SAFETY: as the caller promises. Interned strings are not counted.
        unsafe {
            let text = Self(NonNull::new_unchecked(string));
            if !text.is_interned() {
                (*string.cast::<Header>()).refcount += 1;
            }
            text
        }
    }

    pub(super) fn as_ptr(&self) -> *mut zend_string {
        self.0.as_ptr()
    }

    fn is_interned(&self) -> bool {
        // SAFETY: `self` keeps the string alive.
        unsafe { (*self.as_ptr().cast::<Header>()).flags & sys::GC_IMMUTABLE != 0 }
    }

    pub fn as_bytes(&self) -> &[u8] {
        let string = self.as_ptr();
        // SAFETY: `len` bytes follow the header, and PHP never changes a string that is shared.
        unsafe { std::slice::from_raw_parts((&raw const (*string).val).cast(), (*string).len) }
    }
}

impl Clone for Text {
    fn clone(&self) -> Self {
        // SAFETY: `self` keeps the string alive.
        unsafe { Self::share(self.as_ptr()) }
    }
}

impl Drop for Text {
    fn drop(&mut self) {
        if !self.is_interned() {
            // SAFETY: gives up the one count that `self` owns.
            unsafe { ext_php_rs::ffi::ext_php_rs_zend_string_release(self.as_ptr().cast()) };
        }
    }
}

impl From<Text> for Value {
    fn from(text: Text) -> Self {
        let text = std::mem::ManuallyDrop::new(text);
        let counted = if text.is_interned() { 0 } else { sys::COUNTED };
        // SAFETY: the count that `text` held moves to the value.
        unsafe { Self::from_counted(sys::IS_STRING | counted, text.as_ptr()) }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Text::new(text).into()
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Text::new(text).into()
    }
}

/// A name that start-up has interned for the life of the process.
pub struct Interned(AtomicPtr<zend_string>);

impl Interned {
    pub const fn unset() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// # Safety
    /// The module is starting up.
    pub(super) unsafe fn set(&self, name: &[u8]) {
        // SAFETY: as the caller promises.
        self.0.store(unsafe { intern(name) }, Relaxed);
    }

    pub(super) fn get(&self) -> *mut zend_string {
        let string = self.0.load(Relaxed);
        assert!(!string.is_null(), "a declaration was never registered");
        string
    }
}

/// # Safety
/// The module is starting up: only then can a permanent string be made.
pub(super) unsafe fn intern(name: &[u8]) -> *mut zend_string {
    // SAFETY: the engine sets this hook before any module starts.
    unsafe {
        let init = sys::zend_string_init_interned.expect("PHP has started");
        init(name.as_ptr().cast(), name.len(), true)
    }
}

/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn copy_of(text: *const std::ffi::c_char) -> Vec<u8> {
    // SAFETY: as the caller promises.
    if text.is_null() { Vec::new() } else { unsafe { std::ffi::CStr::from_ptr(text) }.to_bytes().into() }
}
