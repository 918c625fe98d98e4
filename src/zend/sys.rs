//! What ext-php-rs does not bind. The signatures and flags hold for PHP 8.2 to 8.5.

use std::ffi::{c_char, c_int, c_void};

pub use ext_php_rs::ffi::*;

/// A `zval` with no destructor. The crate's own type frees its value when dropped.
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

#[repr(C)]
pub struct GcBuffer {
    pub cursor: *mut Raw,
    pub end: *mut Raw,
    pub start: *mut Raw,
}

#[repr(C)]
pub struct CallInfo {
    pub size: usize,
    pub callable: Raw,
    pub result: *mut Raw,
    pub arguments: *const Raw,
    pub object: *mut zend_object,
    pub argument_count: u32,
    pub named_arguments: *mut HashTable,
}

const _: () = assert!(size_of::<Raw>() == size_of::<zval>());
const _: () = assert!(size_of::<zend_long>() == 8, "a 64-bit PHP is needed");

pub const COUNTED: u32 = IS_TYPE_REFCOUNTED << Z_TYPE_FLAGS_SHIFT;
/// `GC_INFO_MASK | GC_NOT_COLLECTABLE`: the collector has the value already, or never wants it.
pub const GC_NO_NEW_ROOT: u32 = 0xffff_fc00 | 1 << 4;
pub const OBJ_WEAKLY_REFERENCED: u32 = 1 << 7;
pub const OBJ_DESTRUCTOR_CALLED: u32 = 1 << 8;
pub const OBJ_FREE_CALLED: u32 = 1 << 9;
pub const PROPERTY_NEVER_SET: u32 = 1;
pub const EG_IN_SHUTDOWN: u8 = 1;
pub const EG_OBJECT_STORE_NO_REUSE: u8 = 2;
pub const EG_IN_RESOURCE_SHUTDOWN: u8 = 4;
pub const CALL_HAS_EXTRA_NAMED_PARAMS: u32 = 1 << 27;
pub const FETCH_CLASS_NO_AUTOLOAD: u32 = 0x80;
pub const INTERNAL_CLASS: u32 = 1;
pub const BP_VAR_W: u32 = 1;
pub const TYPE_IS_TENTATIVE: u32 = 1 << 29;
#[cfg(php83)]
pub const TYPE_LITERAL_NAME: u32 = _ZEND_TYPE_LITERAL_NAME_BIT;
#[cfg(not(php83))]
pub const TYPE_LITERAL_NAME: u32 = _ZEND_TYPE_NAME_BIT;
pub const ATTRIBUTE_PERSISTENT: u32 = 1;
pub const ACC_EXPLICIT_ABSTRACT_CLASS: u32 = 1 << 6;
pub const ACC_READONLY: u32 = 1 << 7;
pub const ACC_PROTECTED_SET: u32 = if cfg!(php84) { 1 << 11 } else { 0 };
pub const ACC_ALLOW_DYNAMIC_PROPERTIES: u32 = 1 << 15;

unsafe extern "C" {
    pub fn zend_error(level: c_int, format: *const c_char, ...);
    pub fn zend_argument_type_error(position: u32, format: *const c_char, ...);
    pub fn zend_zval_type_name(value: *const Raw) -> *const c_char;
    pub fn zend_verify_scalar_type_hint(mask: u32, value: *mut Raw, strict: bool, is_internal: bool) -> bool;
    pub fn zend_verify_property_type(property: *mut zend_property_info, value: *mut Raw, strict: bool) -> bool;
    pub fn zend_generator_check_placeholder_frame(frame: *mut zend_execute_data) -> *mut zend_execute_data;
    pub fn php_log_err_with_severity(line: *const c_char, severity: c_int);
    pub fn php_check_open_basedir(path: *const c_char) -> c_int;
    #[cfg(not(php_debug))]
    pub fn _zend_mem_block_size(block: *mut c_void) -> usize;
    pub fn zend_fiber_switch_blocked() -> bool;
    pub fn zend_hash_internal_pointer_end_ex(table: *const HashTable, position: *mut u32);
    pub fn zend_ini_string(name: *const c_char, length: usize, original: c_int) -> *const c_char;
    pub fn zend_unregister_ini_entries_ex(module_number: c_int, module_type: c_int);
    pub fn display_ini_entries(module: *mut zend_module_entry);
    pub fn zval_try_get_string_func(value: *const Raw) -> *mut zend_string;
    pub fn zend_call_function(call: *mut CallInfo, target: *mut zend_fcall_info_cache) -> c_int;
    pub fn zend_is_callable_at_frame(
        callable: *const Raw,
        object: *mut zend_object,
        frame: *mut zend_execute_data,
        flags: u32,
        target: *mut zend_fcall_info_cache,
        error: *mut *mut c_char,
    ) -> bool;
    pub fn zend_release_fcall_info_cache(target: *mut zend_fcall_info_cache);
    pub fn zend_create_fake_closure(
        result: *mut Raw,
        function: *mut zend_function,
        scope: *mut zend_class_entry,
        called_scope: *mut zend_class_entry,
        this: *const Raw,
    );
    pub fn object_init_ex(result: *mut Raw, class: *mut zend_class_entry) -> c_int;
    pub fn zend_objects_destroy_object(object: *mut zend_object);
    pub fn zend_weakrefs_notify(object: *mut zend_object);
    pub fn zend_std_get_gc(object: *mut zend_object, table: *mut *mut zval, length: *mut c_int) -> *mut HashTable;
    pub fn zend_std_get_properties_for(object: *mut zend_object, purpose: u32) -> *mut HashTable;
    pub fn zend_get_gc_buffer_create() -> *mut GcBuffer;
    pub fn zend_get_gc_buffer_grow(buffer: *mut GcBuffer);
    pub fn zend_ref_add_type_source(sources: *mut c_void, property: *mut zend_property_info);
    pub fn zend_add_attribute(
        attributes: *mut *mut HashTable,
        name: *mut zend_string,
        argument_count: u32,
        flags: u32,
        position: u32,
        line: u32,
    ) -> *mut c_void;
    pub fn zend_declare_typed_property(
        class: *mut zend_class_entry,
        name: *mut zend_string,
        default: *mut Raw,
        flags: c_int,
        doc_comment: *mut zend_string,
        declared_type: zend_type,
    ) -> *mut zend_property_info;
}

/// A debug build takes more arguments, and keeps notes of its own in each block.
#[cfg(php_debug)]
pub unsafe fn _zend_mem_block_size(_block: *mut c_void) -> usize {
    0
}

/// This thread's executor globals, without the lock that the crate's accessor takes.
pub fn executor() -> *mut zend_executor_globals {
    #[cfg(not(php_zts))]
    return &raw mut executor_globals;
    #[cfg(php_zts)]
    // SAFETY: only threads that PHP has set up run this library's code.
    return unsafe { ext_php_rs_executor_globals() };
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
