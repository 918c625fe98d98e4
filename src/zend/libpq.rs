//! libpq. It is the copy that the driver itself uses, and is found at run time.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::BorrowedFd;
use std::sync::OnceLock;

use super::ClientId;
use super::text::copy_of;
use crate::os::socket::Socket;
use crate::os::symbols::functions;

type Pointer = *mut c_void;

functions!(pub(super) Functions {
    PQtransactionStatus: fn(Pointer) -> c_int;
    PQsocket: fn(Pointer) -> c_int;
    PQsslInUse: fn(Pointer) -> c_int;
    PQuser: fn(Pointer) -> *const c_char;
    PQerrorMessage: fn(Pointer) -> *const c_char;
    PQparameterStatus: fn(Pointer, *const c_char) -> *const c_char;
    PQsendQuery: fn(Pointer, *const c_char) -> c_int;
    PQexec: fn(Pointer, *const c_char) -> Pointer;
    PQprepare: fn(Pointer, *const c_char, *const c_char, c_int, Pointer) -> Pointer;
    PQsendPrepare: fn(Pointer, *const c_char, *const c_char, c_int, Pointer) -> c_int;
    PQexecParams: fn(Pointer, *const c_char, c_int, Pointer, Pointer, Pointer, Pointer, c_int) -> Pointer;
    PQsendQueryParams: fn(Pointer, *const c_char, c_int, Pointer, Pointer, Pointer, Pointer, c_int) -> c_int;
    PQflush: fn(Pointer) -> c_int;
    PQconsumeInput: fn(Pointer) -> c_int;
    PQisBusy: fn(Pointer) -> c_int;
    PQgetResult: fn(Pointer) -> Pointer;
    PQresultStatus: fn(Pointer) -> c_int;
    PQresultErrorField: fn(Pointer, c_int) -> *const c_char;
    PQclear: fn(Pointer);
    PQnotifies: fn(Pointer) -> Pointer;
    PQfreemem: fn(Pointer);
    PQisthreadsafe: fn() -> c_int;
    PQconninfoParse: fn(*const c_char, *mut *mut c_char) -> Pointer;
    PQconninfoFree: fn(Pointer);
    PQconnectdb: fn(*const c_char) -> Pointer;
    PQconnectStart: fn(*const c_char) -> Pointer;
    PQconnectPoll: fn(Pointer) -> c_int;
    PQsetErrorVerbosity: fn(Pointer, c_int) -> c_int;
    PQsetNoticeProcessor: fn(Pointer, extern "C" fn(Pointer, *const c_char), Pointer) -> Pointer;
    PQfinish: fn(Pointer);
});

impl Functions {
    /// `address` is in the driver's library. A process has one libpq, whichever copy of the driver uses it.
    pub(super) fn of_driver(address: *const c_void) -> Option<&'static Self> {
        static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();
        FUNCTIONS.get_or_init(|| Self::beside(address)).as_ref()
    }
}

const EMPTY_QUERY: c_int = 0;
const COMMAND_OK: c_int = 1;
const TUPLES_OK: c_int = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Idle,
    /// A query is under way, or has rows left.
    Active,
    InTransaction,
    Dead,
}

/// # Safety
/// The pointer is null or a live `PGconn`.
pub unsafe trait Connection {
    fn pointer(&self) -> Pointer;
}

pub struct Libpq<C> {
    pub(super) connection: C,
    functions: &'static Functions,
}

impl<C: Connection> Libpq<C> {
    pub(super) fn new(connection: C, functions: &'static Functions) -> Self {
        Self { connection, functions }
    }

    pub(super) fn ask<T>(&self, function: unsafe extern "C" fn(Pointer) -> T) -> T {
        // SAFETY: each function that this folder passes takes a live connection or null.
        unsafe { function(self.connection.pointer()) }
    }

    fn text(&self, function: unsafe extern "C" fn(Pointer) -> *const c_char) -> Vec<u8> {
        // SAFETY: libpq returns null or a C string.
        unsafe { copy_of(self.ask(function)) }
    }

    pub fn status(&self) -> Status {
        match self.ask(self.functions.PQtransactionStatus) {
            0 => Status::Idle,
            1 => Status::Active,
            2 | 3 => Status::InTransaction,
            _ => Status::Dead,
        }
    }

    pub fn socket(&self) -> i64 {
        self.ask(self.functions.PQsocket).into()
    }

    /// A second descriptor of its socket.
    pub fn copy_socket(&self) -> Option<Socket> {
        let socket = self.ask(self.functions.PQsocket);
        // SAFETY: the descriptor is this connection's own, and is open during the call.
        (socket >= 0).then(|| Socket::copy_of(unsafe { BorrowedFd::borrow_raw(socket) }))?
    }

    pub fn is_encrypted(&self) -> bool {
        self.ask(self.functions.PQsslInUse) != 0
    }

    pub fn id(&self) -> ClientId {
        ClientId::of(self.connection.pointer())
    }

    /// One of the settings that the server reports by itself.
    pub fn parameter(&self, name: &CStr) -> Vec<u8> {
        // SAFETY: the connection is live or null, and libpq returns null or a C string.
        unsafe { copy_of((self.functions.PQparameterStatus)(self.connection.pointer(), name.as_ptr())) }
    }

    /// Who logged in.
    pub fn user(&self) -> Vec<u8> {
        self.text(self.functions.PQuser)
    }

    pub fn error(&self) -> String {
        String::from_utf8_lossy(self.text(self.functions.PQerrorMessage).trim_ascii()).into()
    }

    /// Sends a query and does not wait for the answer. False unless all of it has gone out.
    pub fn send(&self, sql: &CStr) -> bool {
        // SAFETY: the connection is live or null, and libpq copies the text.
        let is_queued = unsafe { (self.functions.PQsendQuery)(self.connection.pointer(), sql.as_ptr()) } == 1;
        is_queued && self.ask(self.functions.PQflush) == 0
    }

    /// Whether [`Self::next_result`] would block.
    pub fn is_waiting(&self) -> bool {
        let is_busy = || self.ask(self.functions.PQisBusy) == 1;
        is_busy() && self.ask(self.functions.PQconsumeInput) == 1 && is_busy()
    }

    /// Whether the next statement that was sent succeeded. `None` after the last.
    pub fn next_result(&self) -> Option<bool> {
        let result = std::ptr::NonNull::new(self.ask(self.functions.PQgetResult))?.as_ptr();
        // SAFETY: the result is ours, and is not used after it is cleared.
        unsafe {
            let status = (self.functions.PQresultStatus)(result);
            (self.functions.PQclear)(result);
            Some(matches!(status, EMPTY_QUERY | COMMAND_OK | TUPLES_OK))
        }
    }

    pub fn discard_notifications(&self) {
        while let Some(notification) = std::ptr::NonNull::new(self.ask(self.functions.PQnotifies)) {
            // SAFETY: the notification is ours to free.
            unsafe { (self.functions.PQfreemem)(notification.as_ptr()) };
        }
    }

    /// Ends the session at once, whatever it is doing. The descriptor stays libpq's to close.
    pub fn hang_up(&self) {
        // SAFETY: the descriptor is this connection's own, or -1.
        unsafe { libc::shutdown(self.ask(self.functions.PQsocket), libc::SHUT_RDWR) };
    }
}
