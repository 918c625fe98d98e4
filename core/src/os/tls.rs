//! One connection of OpenSSL's, which somebody else has set up and will free.

use std::ffi::{c_int, c_void};
use std::os::fd::RawFd;
use std::ptr::NonNull;
use std::sync::OnceLock;

use super::symbols::functions;

functions!(OpenSsl {
    SSL_get_fd: fn(*mut c_void) -> c_int;
    SSL_read: fn(*mut c_void, *mut u8, c_int) -> c_int;
    SSL_write: fn(*mut c_void, *const u8, c_int) -> c_int;
    SSL_get_error: fn(*mut c_void, c_int) -> c_int;
    SSL_set_quiet_shutdown: fn(*mut c_void, c_int);
    ERR_clear_error: fn();
});

const WANTS_TO_READ: c_int = 2;

/// Its calls block unless its socket does not.
pub struct Tls {
    connection: NonNull<c_void>,
    functions: &'static OpenSsl,
}

impl Tls {
    /// `owner` is an address in the library that made it. `None` unless it reads and writes that socket itself.
    ///
    /// # Safety
    /// `connection` is an `SSL` that outlives the result, and that nothing else uses during a call.
    pub unsafe fn of(connection: NonNull<c_void>, owner: *const c_void, socket: RawFd) -> Option<Self> {
        static FUNCTIONS: OnceLock<Option<OpenSsl>> = OnceLock::new();
        let functions = FUNCTIONS.get_or_init(|| OpenSsl::beside(owner)).as_ref()?;
        // SAFETY: as the caller promises.
        (unsafe { (functions.SSL_get_fd)(connection.as_ptr()) } == socket).then_some(Self { connection, functions })
    }

    /// False unless all of it has gone out.
    pub fn send(&mut self, bytes: &[u8]) -> bool {
        // SAFETY: the connection is live, and the buffer has this length. An error that stayed in the thread's
        // queue would pass for that of a later call.
        c_int::try_from(bytes.len()).is_ok_and(|length| unsafe {
            let sent = (self.functions.SSL_write)(self.connection.as_ptr(), bytes.as_ptr(), length);
            (self.functions.ERR_clear_error)();
            sent == length
        })
    }

    /// Keeps its owner from writing a last record, which on a socket that is shut down would raise `SIGPIPE`.
    pub fn end_quietly(&mut self) {
        // SAFETY: the connection is live.
        unsafe { (self.functions.SSL_set_quiet_shutdown)(self.connection.as_ptr(), 1) }
    }

    /// How many bytes had arrived. `None` if no more can.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let (OpenSsl { SSL_read, SSL_get_error, ERR_clear_error, .. }, ssl) =
            (self.functions, self.connection.as_ptr());
        // SAFETY: as in `send`.
        unsafe {
            ERR_clear_error();
            let count = SSL_read(ssl, buffer.as_mut_ptr(), c_int::try_from(buffer.len()).ok()?);
            let is_alive = count > 0 || SSL_get_error(ssl, count) == WANTS_TO_READ;
            ERR_clear_error();
            is_alive.then_some(count.max(0) as usize)
        }
    }
}
