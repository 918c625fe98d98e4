//! The functions of libpq. It is the copy that the driver itself uses, and is found at run time.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::os::symbols::functions;

pub type Pointer = *mut c_void;
pub type Text = *const c_char;

functions!(pub Functions {
    PQisthreadsafe: fn() -> c_int;
    PQconninfo: fn(Pointer) -> Pointer;
    PQconninfoParse: fn(Text, *mut *mut c_char) -> Pointer;
    PQconninfoFree: fn(Pointer);
    PQconnectdb: fn(Text) -> Pointer;
    PQconnectStart: fn(Text) -> Pointer;
    PQconnectStartParams: fn(*const Text, *const Text, c_int) -> Pointer;
    PQconnectPoll: fn(Pointer) -> c_int;
    PQreset: fn(Pointer);
    PQfinish: fn(Pointer);
    PQsetnonblocking: fn(Pointer, c_int) -> c_int;
    PQsetErrorVerbosity: fn(Pointer, c_int) -> c_int;
    PQsetErrorContextVisibility: fn(Pointer, c_int) -> c_int;
    PQsetNoticeProcessor: fn(Pointer, extern "C" fn(Pointer, Text), Pointer) -> Pointer;

    PQtransactionStatus: fn(Pointer) -> c_int;
    PQsocket: fn(Pointer) -> c_int;
    PQsslInUse: fn(Pointer) -> c_int;
    PQbackendPID: fn(Pointer) -> c_int;
    PQuser: fn(Pointer) -> Text;
    PQdb: fn(Pointer) -> Text;
    PQhost: fn(Pointer) -> Text;
    PQhostaddr: fn(Pointer) -> Text;
    PQport: fn(Pointer) -> Text;
    PQerrorMessage: fn(Pointer) -> Text;
    PQparameterStatus: fn(Pointer, Text) -> Text;

    PQexec: fn(Pointer, Text) -> Pointer;
    PQsendQuery: fn(Pointer, Text) -> c_int;
    PQprepare: fn(Pointer, Text, Text, c_int, Pointer) -> Pointer;
    PQsendPrepare: fn(Pointer, Text, Text, c_int, Pointer) -> c_int;
    PQexecParams: fn(Pointer, Text, c_int, Pointer, Pointer, Pointer, Pointer, c_int) -> Pointer;
    PQsendQueryParams: fn(Pointer, Text, c_int, Pointer, Pointer, Pointer, Pointer, c_int) -> c_int;
    PQexecPrepared: fn(Pointer, Text, c_int, Pointer, Pointer, Pointer, c_int) -> Pointer;
    PQsendQueryPrepared: fn(Pointer, Text, c_int, Pointer, Pointer, Pointer, c_int) -> c_int;
    PQputCopyData: fn(Pointer, Text, c_int) -> c_int;
    PQgetCopyData: fn(Pointer, Pointer, c_int) -> c_int;
    PQflush: fn(Pointer) -> c_int;
    PQconsumeInput: fn(Pointer) -> c_int;
    PQisBusy: fn(Pointer) -> c_int;
    PQgetResult: fn(Pointer) -> Pointer;
    PQnotifies: fn(Pointer) -> Pointer;
    PQfreemem: fn(Pointer);

    PQmakeEmptyPGresult: fn(Pointer, c_int) -> Pointer;
    PQresultStatus: fn(Pointer) -> c_int;
    PQresultErrorField: fn(Pointer, c_int) -> Text;
    PQresultErrorMessage: fn(Pointer) -> Text;
    PQresultMemorySize: fn(Pointer) -> usize;
    PQntuples: fn(Pointer) -> c_int;
    PQnfields: fn(Pointer) -> c_int;
    PQgetvalue: fn(Pointer, c_int, c_int) -> Text;
    PQgetlength: fn(Pointer, c_int, c_int) -> c_int;
    PQclear: fn(Pointer);
});

/// A process has one libpq, whichever copy of the driver uses it.
static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// `driver` is an address in a library that uses libpq. The error says why that cannot be used here.
pub fn load(driver: *const c_void) -> Result<(), &'static str> {
    let found = Functions::beside(driver).ok_or("its libpq is linked in, and cannot be reached")?;
    // SAFETY: it takes no arguments.
    if unsafe { (found.PQisthreadsafe)() } != 1 {
        return Err("libpq is not thread-safe");
    }
    FUNCTIONS.get_or_init(|| found);
    super::pipeline::load(driver);
    Ok(())
}

/// For code that has a connection, and so comes after [`load`].
pub fn pq() -> &'static Functions {
    FUNCTIONS.get().expect("libpq has been loaded")
}

/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn copy_of(text: Text) -> Vec<u8> {
    // SAFETY: as the caller promises.
    if text.is_null() { Vec::new() } else { unsafe { std::ffi::CStr::from_ptr(text) }.to_bytes().into() }
}
