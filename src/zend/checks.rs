//! Compares what `sys.rs` declares with the generated bindings, so that a PHP which differs fails to compile.

use std::ffi::c_void;

use super::generated as header;
use super::sys::{self, CallInfo, GcBuffer, Raw};

/// A type of ours, and the header's type that it stands for.
pub trait StandsFor<T> {}

macro_rules! pairs {
    ($($ours:ty = $theirs:ty),*) => { $(impl StandsFor<$theirs> for $ours {})* };
}

pairs!(() = (), bool = bool, i8 = i8, u8 = u8, i32 = i32, u32 = u32, usize = usize);
pairs!(
    Raw = header::zval,
    sys::zval = header::zval,
    CallInfo = header::zend_fcall_info,
    GcBuffer = header::zend_get_gc_buffer
);
pairs!(
    sys::HashTable = header::HashTable,
    sys::zend_string = header::zend_string,
    sys::zend_object = header::zend_object
);
pairs!(sys::zend_class_entry = header::zend_class_entry, sys::zend_function = header::zend_function);
pairs!(sys::zend_execute_data = header::zend_execute_data, sys::zend_module_entry = header::zend_module_entry);
pairs!(sys::zend_property_info = header::zend_property_info, sys::zend_type = header::zend_type);
pairs!(sys::zend_fcall_info_cache = header::zend_fcall_info_cache);

/// What it points to is never looked at.
impl<T> StandsFor<T> for c_void {}
impl<A: StandsFor<B>, B> StandsFor<*mut B> for *mut A {}
impl<A: StandsFor<B>, B> StandsFor<*const B> for *mut A {}
impl<A: StandsFor<B>, B> StandsFor<*mut B> for *const A {}
impl<A: StandsFor<B>, B> StandsFor<*const B> for *const A {}

pub fn argument<A: StandsFor<B>, B>(_: A) -> B {
    unreachable!("it is only compiled")
}

pub fn result<A: StandsFor<B>, B>(_: B) -> A {
    unreachable!("it is only compiled")
}

/// Declares PHP's functions with our own types. Each comes with a call of the generated prototype, which never runs.
macro_rules! prototypes {
    ($($(#[$condition:meta])* fn $name:ident($($parameter:ident: $kind:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        $(#[$condition])*
        #[allow(clashing_extern_declarations)]
        unsafe extern "C" {
            pub fn $name($($parameter: $kind),*) $(-> $result)?;
        }

        $(#[$condition])*
        const _: unsafe fn($($kind),*) $(-> $result)? = |$($parameter),*| {
            // SAFETY: nothing can name this constant, so nothing calls it.
            super::checks::result(unsafe { super::generated::$name($(super::checks::argument($parameter)),*) })
        };
    )*};
}

/// The struct has the header's size, and each of its fields is where the header's is. It must have all of them.
macro_rules! same_layout {
    ($ours:ident = $theirs:path { $($field:ident: $header:ident),* }) => {
        const _: fn($theirs) = |$theirs { $($header: _),* }| ();
        const _: () = assert!(size_of::<$ours>() == size_of::<$theirs>());
        $(const _: () = assert!(std::mem::offset_of!($ours, $field) == std::mem::offset_of!($theirs, $header));)*
    };
}

pub(super) use {prototypes, same_layout};
