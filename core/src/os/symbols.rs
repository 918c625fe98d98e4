//! The dynamic linker: functions of libraries that this one is not linked against, and that may be absent.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;

/// Looks up a function of PHP's or of any extension, since PHP makes all their symbols global.
pub fn find(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name is a C string, and the look-up runs no code.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}

/// The library that holds `address`, which then stays open. It is null for the program itself, which cannot be opened by name.
pub(super) fn library_of(address: *const c_void, flags: c_int) -> Option<*mut c_void> {
    // SAFETY: the struct is plain pointers, and on success names a loaded object. Opening one that is loaded runs no code.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(address, &raw mut found) != 0;
        is_found.then(|| libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | flags))
    }
}

/// Makes `dlclose` leave this library's code in place, though PHP calls it whenever it shuts down.
///
/// A signal handler cannot be taken back once another has been chained to it. And a thread that has
/// asked Rust for its id calls into the library when it ends, which may be after PHP has.
pub fn stay_loaded() {
    library_of(stay_loaded as *const _, libc::RTLD_NODELETE);
}

/// Looks up a function as the library that holds `address` would find it.
pub fn find_beside(address: *const c_void, name: &CStr) -> Option<NonNull<c_void>> {
    let library = library_of(address, 0)?;
    // SAFETY: the library is open, and the name is a C string.
    if library.is_null() { find(name) } else { NonNull::new(unsafe { libc::dlsym(library, name.as_ptr()) }) }
}

/// Declares a table of C functions, and `beside()`, which fills it in as [`find_beside`] does.
#[macro_export]
macro_rules! functions {
    ($visibility:vis $table:ident { $($name:ident: fn($($parameter:ty),*) $(-> $result:ty)?;)* }) => {
        #[allow(non_snake_case)]
        $visibility struct $table { $($visibility $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?),* }

        impl $table {
            fn beside(address: *const std::ffi::c_void) -> Option<Self> {
                Some(Self { $($name: {
                    let name = std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
                    let found = $crate::os::symbols::find_beside(address, name)?.as_ptr();
                    type Function = unsafe extern "C" fn($($parameter),*) $(-> $result)?;
                    // SAFETY: the library has always given the function of this name this signature.
                    unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(found) }
                }),* })
            }
        }
    };
}

pub use functions;
