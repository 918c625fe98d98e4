//! A connection that mysqlnd is about to close.

use std::ptr::{self, NonNull};

use super::stream::DetachedStream;
use super::{id_of, own};
use crate::os::socket::Socket;
use crate::session::mysql::Stream;
use crate::session::watch::ClientId;
use crate::zend::stream;
use crate::zend::sys::{CONN_READY, FAIL, MYSQLND_CONN_DATA, enum_func_status};

/// Dropping it has mysqlnd close the connection, with whatever stream is left.
pub struct Closing<'a> {
    connection: *mut MYSQLND_CONN_DATA,
    status: &'a mut enum_func_status,
}

impl<'a> Closing<'a> {
    /// # Safety
    /// `connection` is live for as long as `status` is borrowed, and nothing else uses it.
    pub(super) unsafe fn new(connection: *mut MYSQLND_CONN_DATA, status: &'a mut enum_func_status) -> Self {
        Self { connection, status }
    }

    fn data(&self) -> &MYSQLND_CONN_DATA {
        // SAFETY: as `new` was promised.
        unsafe { &*self.connection }
    }

    pub fn id(&self) -> ClientId {
        // SAFETY: the connection is live.
        unsafe { id_of(self.connection) }
    }

    /// The server's flags, as of its last answer that was no error.
    pub fn server_status(&self) -> u32 {
        self.data().upsert_status_impl.server_status
    }

    /// `None` if a result is unread, the connection is lost, or the stream cannot outlive the request.
    pub fn take_stream(&mut self) -> Option<Stream> {
        // SAFETY: a connection always has its transport, whose stream is live. The transport forgets that.
        unsafe {
            let place = &raw mut (*(*self.data().vio).data).stream;
            let stream = NonNull::new(*place).filter(|_| self.data().state.state == CONN_READY)?;
            let stream = DetachedStream::of(stream)?;
            *place = ptr::null_mut();
            Some(Stream::new(Box::new(stream)))
        }
    }

    pub fn copy_socket(&self) -> Option<Socket> {
        // SAFETY: a connection always has its transport, whose stream is null or live.
        unsafe { stream::copy_socket(NonNull::new((*(*self.data().vio).data).stream)?.as_ptr()) }
    }
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        // SAFETY: the connection is the one that mysqlnd passed.
        *self.status = own().connection.send_close.map_or(FAIL, |close| unsafe { close(self.connection) });
    }
}
