//! PHP's own types and functions, and the few of its inline functions that we need.

use std::mem::offset_of;

pub use super::generated::*;

/// `zval`, without the unions around its type. It has no destructor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Raw {
    pub payload: Payload,
    pub type_info: u32,
    /// Belongs to the place where the value is stored, not to the value.
    pub extra: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub union Payload {
    pub int: i64,
    pub float: f64,
    pub counted: *mut Header,
}

/// `zend_refcounted_h`, without the union around its flags.
#[repr(C)]
pub struct Header {
    pub refcount: u32,
    pub flags: u32,
}

const _: () = {
    assert!(size_of::<zend_long>() == 8, "a 64-bit PHP is needed");
    assert!(size_of::<Raw>() == size_of::<_zval_struct>());
    assert!(offset_of!(Raw, type_info) == offset_of!(_zval_struct, u1));
    assert!(offset_of!(Raw, extra) == offset_of!(_zval_struct, u2));
    assert!(size_of::<Header>() == size_of::<zend_refcounted_h>());
    assert!(offset_of!(Header, flags) == offset_of!(zend_refcounted_h, u));
};

pub const COUNTED: u32 = IS_TYPE_REFCOUNTED << Z_TYPE_FLAGS_SHIFT;
/// The collector has the value already, or never wants it.
pub const GC_NO_NEW_ROOT: u32 = GC_INFO_MASK | GC_NOT_COLLECTABLE;
/// `ZEND_CALL_FRAME_SLOT`: how many values lie between the start of a frame and its arguments.
pub const FIRST_ARGUMENT: usize = size_of::<zend_execute_data>().div_ceil(size_of::<Raw>());
#[cfg(not(php83))]
pub const _ZEND_TYPE_LITERAL_NAME_BIT: u32 = _ZEND_TYPE_NAME_BIT;

/// A debug build takes more arguments, and keeps notes of its own in each block.
#[cfg(php_debug)]
pub unsafe fn _zend_mem_block_size(_block: *mut std::ffi::c_void) -> usize {
    0
}

/// This thread's executor globals, without the lock that the crate's accessor takes.
pub fn executor() -> *mut zend_executor_globals {
    #[cfg(not(php_zts))]
    return &raw mut executor_globals;
    #[cfg(php_zts)]
    // SAFETY: only threads that PHP has set up run this library's code.
    return unsafe { ext_php_rs::ffi::ext_php_rs_executor_globals().cast() };
}

/// The pointer that an engine table (of functions, properties or classes) keeps under `key`.
///
/// # Safety
/// `table` and `key` are live, and the table's values are pointers to `T`.
#[inline]
pub unsafe fn find_pointer<T>(table: *const HashTable, key: *mut zend_string) -> Option<*mut T> {
    // SAFETY: as the caller promises.
    unsafe {
        let found = zend_hash_find(table, key).cast::<Raw>();
        Some(found.as_ref()?.payload.counted.cast())
    }
}

/// The declared property slot at `index`.
///
/// # Safety
/// `object` is live, and its class has at least `index` slots.
pub unsafe fn slot_at(object: *mut zend_object, index: usize) -> *mut Raw {
    // SAFETY: the slots follow the object in one allocation.
    unsafe { (&raw mut (*object).properties_table).cast::<Raw>().add(index) }
}

/// What the object's class declares for the slot at `index`. It may be null.
///
/// # Safety
/// `object` is live, and its class has more than `index` slots.
pub unsafe fn declaration_at(object: *mut zend_object, index: usize) -> *mut zend_property_info {
    // SAFETY: a class with slots has a table of as many entries.
    unsafe { *(*(*object).ce).properties_info_table.add(index) }
}
