//! This library, as the dynamic linker sees it.

/// Makes `dlclose` leave the code in place, though PHP calls it whenever it shuts down.
///
/// A signal handler cannot be taken back once another has been chained to it. And a thread that has
/// asked Rust for its id calls into the library when it ends, which may be after PHP has.
pub fn stay_loaded() {
    // SAFETY: the struct is plain pointers, and on success names a loaded object. Opening one that is
    // loaded runs no code.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(stay_loaded as *const _, &raw mut found) != 0 {
            libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}
