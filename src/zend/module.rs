//! The module's hooks.

use std::ffi::c_int;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow};
use ext_php_rs::builders::ModuleBuilder;
use ext_php_rs::zend::ModuleEntry;

use super::declare::{BUILTINS, Class};
use super::entry::contain_panic;
use super::error::{CANCELLATIONS, c_string};
use super::{CALLBACK, register, request, sys};

pub trait Extension {
    /// Each class comes after those that it extends or implements.
    fn classes() -> impl Iterator<Item = &'static Class>;

    /// The rows of its table in `phpinfo()`.
    fn info() -> Vec<(&'static str, String)>;
}

const SUCCESS: c_int = 0;
const FAILURE: c_int = -1;

static MODULE_NUMBER: AtomicI32 = AtomicI32::new(-1);

/// # Safety
/// `E` keeps no `Value`, `Object`, `Text` or `ClassRef` past the request that it came from. Native
/// data and [`request`] end with the request, so that rules out only thread-local variables.
pub unsafe fn describe<E: Extension>(module: ModuleBuilder) -> ModuleBuilder {
    module
        .globals(&request::GLOBALS)
        .startup_function(start::<E>)
        .request_shutdown_function(end_request)
        .post_deactivate_function(forget_request)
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
        for class in BUILTINS.iter().chain(CANCELLATIONS).copied().chain([&CALLBACK]).chain(E::classes()) {
            // SAFETY: this is the module's start-up.
            unsafe { register::register(class) }.with_context(|| format!("cannot register {}", class.name()))?;
        }
        Ok(())
    };
    let Err(error) = catch_unwind(register_all).unwrap_or_else(|_| Err(anyhow!("a panic"))) else {
        return SUCCESS;
    };
    let message = c_string(format_args!("{}: {error:#}", env!("CARGO_PKG_NAME")));
    // SAFETY: the format takes the message as data.
    unsafe { sys::zend_error(sys::E_CORE_WARNING as c_int, c"%s".as_ptr(), message.as_ptr()) };
    FAILURE
}

extern "C" fn end_request(_type: c_int, _number: c_int) -> c_int {
    contain_panic(request::release_objects);
    SUCCESS
}

extern "C" fn forget_request() -> c_int {
    catch_unwind(request::reset).map_or(FAILURE, |()| SUCCESS)
}

extern "C" fn print_info<E: Extension>(_module: *mut ModuleEntry) {
    contain_panic(|| {
        let rows = E::info();
        // SAFETY: each row passes the two C strings that it announces. PHP escapes them for HTML.
        unsafe {
            sys::php_info_print_table_start();
            for (name, value) in rows {
                sys::php_info_print_table_row(2, c_string(name).as_ptr(), c_string(value).as_ptr());
            }
            sys::php_info_print_table_end();
        }
    });
}
