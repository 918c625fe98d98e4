//! Changes which function a loaded library calls for one that it imports.

use std::ffi::c_void;

use super::symbols::stay_loaded;

/// Has the library that holds `address` call the replacement of each function that it imports. Returns their names.
///
/// # Safety
/// Each replacement has the signature of its function, and can stand in for it at any time, in any thread.
pub unsafe fn redirect<'a>(
    address: *const c_void,
    replacements: &[(&'a str, *const c_void)],
) -> Result<Vec<&'a str>, String> {
    stay_loaded();
    // SAFETY: as the caller promises.
    unsafe { replace(address, replacements) }
}

#[cfg(target_os = "linux")]
unsafe fn replace<'a>(
    address: *const c_void,
    replacements: &[(&'a str, *const c_void)],
) -> Result<Vec<&'a str>, String> {
    use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

    use plt_rs::{DynamicLibrary, LoadedLibrary, ProgramHeader};

    fn range(library: &LoadedLibrary, header: &ProgramHeader) -> std::ops::Range<usize> {
        let start = library.addr() + header.virtual_addr();
        start..start + header.memory_size()
    }
    // Two threads must not open and close the same page at once.
    static PATCHING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = PATCHING.lock();

    let holds_address = |it: &LoadedLibrary| it.load_headers().any(|part| range(it, &part).contains(&address.addr()));
    let library = plt_rs::collect_modules().into_iter().find(holds_address).ok_or("its library cannot be found")?;
    // SAFETY: it takes only a constant.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page_of = |address: usize| address / page_size * page_size;
    // The loader has made the whole pages of this part read-only. It still writes to the others, to bind functions late.
    let protected = library.program_headers().find(|header| header.header_type() == libc::PT_GNU_RELRO);
    let protected =
        protected.map(|header| range(&library, &header)).map_or(0..0, |it| page_of(it.start)..page_of(it.end));
    let library = DynamicLibrary::initialize(library).map_err(|error| error.to_string())?;

    let mut replaced = Vec::new();
    for &(name, replacement) in replacements {
        let Some(import) = library.try_find_function(name) else { continue };
        let entry = library.base_addr() + import.r_offset as usize;
        // SAFETY: the entry is an aligned pointer in the library's table of imports, and its page holds only data.
        unsafe {
            let protect = |how| !protected.contains(&entry) || libc::mprotect(page_of(entry) as _, page_size, how) == 0;
            if !protect(libc::PROT_READ | libc::PROT_WRITE) {
                return Err(std::io::Error::last_os_error().to_string());
            }
            AtomicPtr::from_ptr(entry as *mut *mut c_void).store(replacement.cast_mut(), SeqCst);
            protect(libc::PROT_READ);
        }
        replaced.push(name);
    }
    Ok(replaced)
}

#[cfg(target_os = "macos")]
unsafe fn replace<'a>(
    address: *const c_void,
    replacements: &[(&'a str, *const c_void)],
) -> Result<Vec<&'a str>, String> {
    use plthook::ObjectFile;

    let library = super::symbols::library_of(address, 0).ok_or("its library cannot be found")?;
    // SAFETY: the library is open, and the rest is as the caller promises. Dropping a replacement would undo it.
    unsafe {
        let library =
            if library.is_null() { ObjectFile::open_main_program() } else { ObjectFile::open_by_handle(library) };
        let library = library.map_err(|error| error.to_string())?;
        let replace =
            |&(name, to): &(&'a str, _)| library.replace(name, to).ok().map(|mut it| it.discard()).map(|()| name);
        Ok(replacements.iter().filter_map(replace).collect())
    }
}
