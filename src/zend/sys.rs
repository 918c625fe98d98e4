//! What ext-php-rs does not bind. The build checks all of it against the headers of the target PHP.

use std::ffi::{c_char, c_int, c_void};

pub use ext_php_rs::ffi::*;

use super::checks::{prototypes, same_layout};
use super::generated as header;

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

same_layout!(Raw = header::_zval_struct { payload: value, type_info: u1, extra: u2 });
same_layout!(Header = header::_zend_refcounted_h { refcount: refcount, flags: u });
same_layout!(GcBuffer = header::zend_get_gc_buffer { cursor: cur, end: end, start: start });
same_layout!(
    CallInfo = header::_zend_fcall_info {
        size: size,
        callable: function_name,
        result: retval,
        arguments: params,
        object: object,
        argument_count: param_count,
        named_arguments: named_params
    }
);
const _: () = assert!(size_of::<zend_long>() == 8, "a 64-bit PHP is needed");

pub const COUNTED: u32 = IS_TYPE_REFCOUNTED << Z_TYPE_FLAGS_SHIFT;
/// The collector has the value already, or never wants it.
pub const GC_NO_NEW_ROOT: u32 = (header::VALUE_OF_GC_INFO_MASK | header::VALUE_OF_GC_NOT_COLLECTABLE) as u32;
pub const OBJ_WEAKLY_REFERENCED: u32 = header::VALUE_OF_IS_OBJ_WEAKLY_REFERENCED as u32;
pub const OBJ_DESTRUCTOR_CALLED: u32 = header::VALUE_OF_IS_OBJ_DESTRUCTOR_CALLED as u32;
pub const OBJ_FREE_CALLED: u32 = header::VALUE_OF_IS_OBJ_FREE_CALLED as u32;
pub const PROPERTY_NEVER_SET: u32 = header::VALUE_OF_IS_PROP_UNINIT as u32;
pub const EG_IN_SHUTDOWN: u8 = header::VALUE_OF_EG_FLAGS_IN_SHUTDOWN as u8;
pub const EG_OBJECT_STORE_NO_REUSE: u8 = header::VALUE_OF_EG_FLAGS_OBJECT_STORE_NO_REUSE as u8;
pub const EG_IN_RESOURCE_SHUTDOWN: u8 = header::VALUE_OF_EG_FLAGS_IN_RESOURCE_SHUTDOWN as u8;
pub const CALL_HAS_EXTRA_NAMED_PARAMS: u32 = header::VALUE_OF_ZEND_CALL_HAS_EXTRA_NAMED_PARAMS as u32;
pub const CALL_TOP_FUNCTION: u32 = header::VALUE_OF_ZEND_CALL_TOP_FUNCTION as u32;
pub const FETCH_CLASS_NO_AUTOLOAD: u32 = header::VALUE_OF_ZEND_FETCH_CLASS_NO_AUTOLOAD as u32;
pub const INTERNAL_CLASS: u32 = header::VALUE_OF_ZEND_INTERNAL_CLASS as u32;
pub const BP_VAR_W: u32 = header::VALUE_OF_BP_VAR_W as u32;
pub const TYPE_IS_TENTATIVE: u32 = header::VALUE_OF__ZEND_IS_TENTATIVE_BIT as u32;
#[cfg(php83)]
pub const TYPE_LITERAL_NAME: u32 = _ZEND_TYPE_LITERAL_NAME_BIT;
#[cfg(not(php83))]
pub const TYPE_LITERAL_NAME: u32 = _ZEND_TYPE_NAME_BIT;
pub const ATTRIBUTE_PERSISTENT: u32 = header::VALUE_OF_ZEND_ATTRIBUTE_PERSISTENT as u32;
pub const ACC_EXPLICIT_ABSTRACT_CLASS: u32 = header::VALUE_OF_ZEND_ACC_EXPLICIT_ABSTRACT_CLASS as u32;
pub const ACC_READONLY: u32 = header::VALUE_OF_ZEND_ACC_READONLY as u32;
pub const ACC_PROTECTED_SET: u32 = header::VALUE_OF_ZEND_ACC_PROTECTED_SET as u32;
pub const ACC_ALLOW_DYNAMIC_PROPERTIES: u32 = header::VALUE_OF_ZEND_ACC_ALLOW_DYNAMIC_PROPERTIES as u32;

pub use header::{zend_argument_type_error, zend_error};

prototypes! {
    fn zend_zval_type_name(value: *const Raw) -> *const c_char;
    fn zend_verify_scalar_type_hint(mask: u32, value: *mut Raw, strict: bool, is_internal: bool) -> bool;
    fn zend_verify_property_type(property: *mut zend_property_info, value: *mut Raw, strict: bool) -> bool;
    fn zend_generator_check_placeholder_frame(frame: *mut zend_execute_data) -> *mut zend_execute_data;
    fn php_log_err_with_severity(line: *const c_char, severity: c_int);
    fn php_check_open_basedir(path: *const c_char) -> c_int;
    #[cfg(not(php_debug))]
    fn _zend_mem_block_size(block: *mut c_void) -> usize;
    fn zend_fiber_switch_blocked() -> bool;
    fn zend_hash_internal_pointer_end_ex(table: *const HashTable, position: *mut u32);
    fn zend_ini_string(name: *const c_char, length: usize, original: c_int) -> *const c_char;
    fn zend_unregister_ini_entries_ex(module_number: c_int, module_type: c_int);
    fn display_ini_entries(module: *mut zend_module_entry);
    fn zval_try_get_string_func(value: *const Raw) -> *mut zend_string;
    fn zend_call_function(call: *mut CallInfo, target: *mut zend_fcall_info_cache) -> c_int;
    fn zend_is_callable_at_frame(
        callable: *const Raw,
        object: *mut zend_object,
        frame: *mut zend_execute_data,
        flags: u32,
        target: *mut zend_fcall_info_cache,
        error: *mut *mut c_char,
    ) -> bool;
    fn zend_release_fcall_info_cache(target: *mut zend_fcall_info_cache);
    fn zend_create_fake_closure(
        result: *mut Raw,
        function: *mut zend_function,
        scope: *mut zend_class_entry,
        called_scope: *mut zend_class_entry,
        this: *const Raw,
    );
    fn zend_create_closure(
        result: *mut Raw,
        function: *mut zend_function,
        scope: *mut zend_class_entry,
        called_scope: *mut zend_class_entry,
        this: *const Raw,
    );
    fn zend_get_closure_method_def(closure: *mut zend_object) -> *const zend_function;
    fn zend_eval_string(code: *const c_char, result: *mut Raw, file: *const c_char) -> c_int;
    fn object_init_ex(result: *mut Raw, class: *mut zend_class_entry) -> c_int;
    fn zend_objects_destroy_object(object: *mut zend_object);
    fn zend_weakrefs_notify(object: *mut zend_object);
    fn zend_std_get_gc(object: *mut zend_object, table: *mut *mut zval, length: *mut c_int) -> *mut HashTable;
    fn zend_std_get_properties_for(object: *mut zend_object, purpose: u32) -> *mut HashTable;
    fn zend_get_gc_buffer_create() -> *mut GcBuffer;
    fn zend_get_gc_buffer_grow(buffer: *mut GcBuffer);
    fn zend_ref_add_type_source(sources: *mut c_void, property: *mut zend_property_info);
    fn zend_add_attribute(
        attributes: *mut *mut HashTable,
        name: *mut zend_string,
        argument_count: u32,
        flags: u32,
        position: u32,
        line: u32,
    ) -> *mut c_void;
    fn zend_declare_typed_property(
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
