//! libpq: a connection of it, whoever owns that.

mod functions;
mod greeting;
mod opening;
mod owned;
pub mod pipeline;
mod results;
mod tap;

use std::ffi::CStr;
use std::os::fd::{BorrowedFd, RawFd};

use functions::copy_of;
pub use functions::{Pointer, Text, load, pq};
pub use greeting::{Greeting, Heard};
pub use opening::{Parameters, Progress};
pub use owned::{Detached, Owned};
pub use results::{QueryResult, longest_row, sqlstate};
pub use tap::install as tap_sockets;

use super::socket::Socket;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Idle,
    /// A query is under way, or has rows left.
    Active,
    InTransaction,
    Dead,
}

/// # Safety
/// The pointer is null or a live `PGconn`, which no other thread uses.
pub unsafe trait Connection {
    fn pointer(&self) -> Pointer;
}

/// libpq takes null for a dead connection.
#[derive(Clone, Copy)]
pub struct Libpq<'a>(pub &'a dyn Connection);

impl Libpq<'_> {
    fn ask<T>(self, function: unsafe extern "C" fn(Pointer) -> T) -> T {
        // SAFETY: each function that this folder passes takes a live connection or null.
        unsafe { function(self.0.pointer()) }
    }

    fn text(self, function: unsafe extern "C" fn(Pointer) -> Text) -> Vec<u8> {
        // SAFETY: libpq returns null or a C string.
        unsafe { copy_of(self.ask(function)) }
    }

    pub fn status(self) -> Status {
        match self.ask(pq().PQtransactionStatus) {
            0 => Status::Idle,
            1 => Status::Active,
            2 | 3 => Status::InTransaction,
            _ => Status::Dead,
        }
    }

    /// Whether it is in a transaction that has failed.
    pub fn is_aborted(self) -> bool {
        self.ask(pq().PQtransactionStatus) == 3
    }

    /// The result of a command that has worked, which was never sent.
    pub fn success(self) -> Option<QueryResult> {
        // SAFETY: the connection is live or null, and the result is ours.
        unsafe { QueryResult::own((pq().PQmakeEmptyPGresult)(self.0.pointer(), results::COMMAND_OK)) }
    }

    /// Negative once it is closed.
    pub fn socket(self) -> RawFd {
        self.ask(pq().PQsocket)
    }

    fn with_socket<R>(self, work: impl FnOnce(BorrowedFd) -> R) -> Option<R> {
        // SAFETY: the descriptor is this connection's own, and this folder's `work` does not call libpq.
        (self.socket() >= 0).then(|| work(unsafe { BorrowedFd::borrow_raw(self.socket()) }))
    }

    /// A second descriptor of its socket.
    pub fn copy_socket(self) -> Option<Socket> {
        self.with_socket(Socket::copy_of)?
    }

    pub fn is_encrypted(self) -> bool {
        self.ask(pq().PQsslInUse) != 0
    }

    /// The id that came with the login. A pooler makes one up.
    pub fn process_id(self) -> i32 {
        self.ask(pq().PQbackendPID)
    }

    /// One of the settings that the server reports by itself.
    pub fn parameter(self, name: &CStr) -> Vec<u8> {
        // SAFETY: the connection is live or null, and libpq returns null or a C string.
        unsafe { copy_of((pq().PQparameterStatus)(self.0.pointer(), name.as_ptr())) }
    }

    /// Who logged in.
    pub fn user(self) -> Vec<u8> {
        self.text(pq().PQuser)
    }

    /// The host, the port and the database.
    pub fn place(self) -> [Vec<u8>; 3] {
        [pq().PQhost, pq().PQport, pq().PQdb].map(|function| self.text(function))
    }

    pub fn error(self) -> String {
        String::from_utf8_lossy(self.text(pq().PQerrorMessage).trim_ascii()).into()
    }

    /// Sends a query and does not wait for the answer. False unless all of it has gone out.
    pub fn send(self, sql: &CStr) -> bool {
        // SAFETY: the connection is live or null, and libpq copies the text.
        let is_queued = unsafe { (pq().PQsendQuery)(self.0.pointer(), sql.as_ptr()) } == 1;
        is_queued && self.ask(pq().PQflush) == 0
    }

    /// Whether [`Self::next_result`] would block.
    pub fn is_waiting(self) -> bool {
        let is_busy = || self.ask(pq().PQisBusy) == 1;
        is_busy() && self.ask(pq().PQconsumeInput) == 1 && is_busy()
    }

    /// That of the next statement that was sent. `None` after the last.
    pub fn next_result(self) -> Option<QueryResult> {
        // SAFETY: libpq returns null, or a result that is ours.
        unsafe { QueryResult::own(self.ask(pq().PQgetResult)) }
    }

    pub fn discard_notifications(self) {
        while let Some(notification) = std::ptr::NonNull::new(self.ask(pq().PQnotifies)) {
            // SAFETY: the notification is ours to free.
            unsafe { (pq().PQfreemem)(notification.as_ptr()) };
        }
    }

    /// Ends the session at once, whatever it is doing. The descriptor stays libpq's to close.
    pub fn hang_up(self) {
        // SAFETY: the descriptor is this connection's own, or -1.
        unsafe { libc::shutdown(self.socket(), libc::SHUT_RDWR) };
    }
}
