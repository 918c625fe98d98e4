//! The module's hooks.

use std::ffi::{CStr, CString, c_int, c_void};
use std::marker::PhantomData;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow};
use ext_php_rs::builders::ModuleBuilder;
use ext_php_rs::ffi::{zend_ini_entry, zend_string};
use ext_php_rs::flags::IniEntryPermission;
use ext_php_rs::zend::{IniEntryDef, ModuleEntry};

use super::declare::{BUILTINS, Class};
use super::entry::contain_panic;
use super::error::{WRAPS_END_OF_TASK, c_string};
use super::sys::{FAILURE, SUCCESS};
use super::text::copy_of;
use super::{CALLBACK, Object, Text, register, request, strict, sys};

pub trait Extension {
    /// Runs before any class is registered. The php.ini settings that it registers are removed at shutdown.
    fn start(module_number: c_int);

    /// Each class comes after those that it extends or implements.
    fn classes() -> impl Iterator<Item = &'static Class>;

    /// Whether an event loop ends a task with this exception or with one before it, so that it must not be swallowed.
    fn wraps_end_of_task(exception: &Object) -> bool;

    /// The rows of its table in `phpinfo()`.
    fn info() -> Vec<(String, String)>;

    fn begin_request();

    /// Runs when the request's objects are gone, however it ended.
    fn end_request(thread: PhpThread);

    fn end_process(thread: PhpThread);
}

/// Shows that the calling thread is one of PHP's.
#[derive(Clone, Copy)]
pub struct PhpThread(PhantomData<*const ()>);

impl PhpThread {
    /// # Safety
    /// It is.
    pub(super) unsafe fn assume() -> Self {
        Self(PhantomData)
    }
}

static MODULE_NUMBER: AtomicI32 = AtomicI32::new(-1);

/// # Safety
/// `E` keeps no `Value`, `Object`, `Text` or `ClassRef` past the request that it came from. Native
/// data and [`request`] end with the request, so that rules out only thread-local variables. And a thread
/// that `E` starts uses only the wrappers that are `Send`: all others take their caller for one of PHP's.
pub unsafe fn describe<E: Extension>(module: ModuleBuilder) -> ModuleBuilder {
    module
        .globals(&request::GLOBALS)
        .startup_function(start::<E>)
        .request_startup_function(begin_request::<E>)
        .request_shutdown_function(end_request)
        .post_deactivate_function(forget_request::<E>)
        .shutdown_function(stop::<E>)
        .info_function(print_info::<E>)
}

/// Whether the function is a method that this module implements.
///
/// # Safety
/// `function` is live.
pub(super) unsafe fn owns(function: *mut sys::zend_function) -> bool {
    // SAFETY: an internal function's module is null or live.
    unsafe {
        u32::from((*function).type_) == sys::ZEND_INTERNAL_FUNCTION
            && (*function)
                .internal_function
                .module
                .as_ref()
                .is_some_and(|module| module.module_number == MODULE_NUMBER.load(Relaxed))
    }
}

unsafe extern "C" fn start<E: Extension>(_type: c_int, number: c_int) -> c_int {
    MODULE_NUMBER.store(number, Relaxed);
    let register_all = || -> Result<()> {
        crate::os::fork::watch();
        crate::os::clock::follow_time_namespace();
        WRAPS_END_OF_TASK.get_or_init(|| E::wraps_end_of_task);
        E::start(number);
        for class in BUILTINS.iter().copied().chain([&CALLBACK]).chain(E::classes()) {
            // SAFETY: this is the module's start-up.
            unsafe { register::register(class) }.with_context(|| format!("cannot register {}", class.name()))?;
        }
        Ok(())
    };
    let Err(error) = catch_unwind(register_all).unwrap_or_else(|_| Err(anyhow!("a panic"))) else {
        return SUCCESS;
    };
    warn_at_start_up(&format!("{error:#}"));
    FAILURE
}

pub fn warn_at_start_up(message: &str) {
    let message = c_string(format_args!("{}: {message}", env!("CARGO_PKG_NAME")));
    // SAFETY: the format takes the message as data. No error handler gets a warning of this kind.
    unsafe { sys::zend_error(sys::E_CORE_WARNING as c_int, c"%s".as_ptr(), message.as_ptr()) };
}

extern "C" fn begin_request<E: Extension>(_type: c_int, _number: c_int) -> c_int {
    contain_panic(E::begin_request);
    SUCCESS
}

extern "C" fn end_request(_type: c_int, _number: c_int) -> c_int {
    strict::show_notices();
    contain_panic(request::release_objects);
    SUCCESS
}

extern "C" fn forget_request<E: Extension>() -> c_int {
    catch_unwind(request::reset)
        .and(catch_unwind(|| E::end_request(PhpThread(PhantomData))))
        .map_or(FAILURE, |()| SUCCESS)
}

extern "C" fn stop<E: Extension>(kind: c_int, number: c_int) -> c_int {
    // SAFETY: this is the module's shutdown, with the type and the number that PHP gave it.
    unsafe { sys::zend_unregister_ini_entries_ex(number, kind) };
    catch_unwind(|| E::end_process(PhpThread(PhantomData))).map_or(FAILURE, |()| SUCCESS)
}

/// A php.ini setting that is empty or a path. A script can set it only within `open_basedir`.
pub const fn path_setting(name: &'static CStr) -> IniEntryDef {
    unsafe extern "C" fn check(
        _entry: *mut zend_ini_entry,
        value: *mut zend_string,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        stage: c_int,
    ) -> c_int {
        const BY_SCRIPT_OR_USER_FILE: c_int = (sys::ZEND_INI_STAGE_RUNTIME | sys::ZEND_INI_STAGE_HTACCESS) as c_int;
        if stage & BY_SCRIPT_OR_USER_FILE == 0 || value.is_null() {
            return SUCCESS;
        }
        // SAFETY: the engine passes a live string, and the check takes a C string. It warns if it refuses.
        let is_allowed = unsafe {
            let path = CString::new(Text::share(value.cast()).as_bytes().trim_ascii());
            path.is_ok_and(|path| path.is_empty() || sys::php_check_open_basedir(path.as_ptr()) == 0)
        };
        if is_allowed { SUCCESS } else { FAILURE }
    }
    IniEntryDef { on_modify: Some(check), ..IniEntryDef::new(name, c"", IniEntryPermission::All) }
}

/// A php.ini setting that a script cannot change.
pub const fn system_setting(name: &'static CStr, default: &'static CStr) -> IniEntryDef {
    extern "C" fn note(
        _: *mut zend_ini_entry,
        _: *mut zend_string,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        _: c_int,
    ) -> c_int {
        HAS_NEW_SETTINGS.store(true, Relaxed);
        SUCCESS
    }
    IniEntryDef { on_modify: Some(note), ..IniEntryDef::new(name, default, IniEntryPermission::System) }
}

static HAS_NEW_SETTINGS: AtomicBool = AtomicBool::new(true);

/// Whether any such setting may have changed since the last call. Each thread of a thread-safe PHP has its own.
pub fn take_change_of_settings() -> bool {
    cfg!(php_zts) || HAS_NEW_SETTINGS.swap(false, Relaxed)
}

/// The present value of a php.ini setting.
pub fn setting(name: &CStr) -> Vec<u8> {
    // SAFETY: the engine returns null or a C string.
    unsafe { copy_of(sys::zend_ini_string(name.as_ptr(), name.count_bytes(), 0)) }
}

/// Its value whatever the script has done.
pub fn original_setting(name: &CStr) -> Vec<u8> {
    // SAFETY: as in `setting`.
    unsafe { copy_of(sys::zend_ini_string(name.as_ptr(), name.count_bytes(), 1)) }
}

/// The keys of php.ini and of the command line, whether or not an extension knows them.
pub fn configured_keys() -> Vec<Vec<u8>> {
    let mut keys = Vec::new();
    // SAFETY: the table lasts as long as the process, and a key that is a string is live.
    unsafe {
        let (table, mut position) = (sys::php_ini_get_configuration_hash(), 0);
        sys::zend_hash_internal_pointer_reset_ex(table, &raw mut position);
        while !sys::zend_hash_get_current_data_ex(table, &raw mut position).is_null() {
            let (mut key, mut index) = (std::ptr::null_mut(), 0);
            sys::zend_hash_get_current_key_ex(table, &raw mut key, &raw mut index, &raw const position);
            keys.extend(key.as_ref().map(|_| copy_of((&raw const (*key).val).cast())));
            sys::zend_hash_move_forward_ex(table, &raw mut position);
        }
    }
    keys
}

/// An address in the library of a loaded extension.
pub fn address_in(name: &str) -> Option<*const c_void> {
    // SAFETY: the registry's values point to live modules, whose names are statics of their own.
    unsafe {
        let found = sys::zend_hash_str_find(&raw const sys::module_registry, name.as_ptr().cast(), name.len());
        Some((*found.as_ref()?.payload.counted.cast::<ModuleEntry>()).name.cast())
    }
}

extern "C" fn print_info<E: Extension>(module: *mut ModuleEntry) {
    contain_panic(|| {
        let rows = E::info();
        // SAFETY: each row passes the two C strings that it announces. PHP escapes them for HTML.
        unsafe {
            sys::php_info_print_table_start();
            for (name, value) in rows {
                sys::php_info_print_table_row(2, c_string(name).as_ptr(), c_string(value).as_ptr());
            }
            sys::php_info_print_table_end();
            sys::display_ini_entries(module.cast());
        }
    });
}

pub fn is_under_fpm() -> bool {
    // SAFETY: the server API has set its name, a constant, before any module starts.
    unsafe { CStr::from_ptr(ext_php_rs::ffi::sapi_module.name) == c"fpm-fcgi" }
}
