//! Functions of libraries that this one is not linked against, and that may be absent.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

/// Looks up a function of PHP's or of any extension, since PHP makes all their symbols global.
pub fn find(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is a C string, and the look-up runs no code.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}

/// Looks up a function as the library that holds `address` would find it. That library stays loaded.
pub fn find_beside(address: *const c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the struct is plain pointers, and on success names a loaded object. Opening one that is
    // loaded runs no code. The program itself cannot be opened by name, and has the default scope.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address, &raw mut found) == 0 {
            return None;
        }
        let library = libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() { find(name) } else { NonNull::new(libc::dlsym(library, name.as_ptr())) }
    }
}
