//! A stream that has been taken from its mysqlnd connection.
//!
//! It is read and written below PHP, which could warn, run an error handler, or be the wrong thread's.

use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::NonNull;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use parking_lot::Mutex;

use crate::os::fork::ParentsOnly;
use crate::os::socket::{Socket, receive_now, send_now, wait_for_input};
use crate::os::tls::Tls;
use crate::zend::stream::transport_of;
use crate::zend::sys::{_php_stream_free, PHP_STREAM_FREE_CLOSE, PHP_STREAM_FREE_RSRC_DTOR, php_stream};

pub struct Stream {
    /// `None` once it has been given back.
    owned: Option<Owned>,
    socket: RawFd,
    /// With the socket's flags from before it was kept from blocking.
    tls: Option<(Tls, OFlag)>,
}

struct Owned(NonNull<php_stream>, ParentsOnly);

// SAFETY: the stream is in persistent memory, has no resource, context or filter, and is freed only by PHP's threads.
unsafe impl Send for Owned {}
// SAFETY: as above. OpenSSL's connection is used only through `&mut self`.
unsafe impl Send for Stream {}

static DROPPED: Mutex<Vec<Owned>> = Mutex::new(Vec::new());

impl Stream {
    /// `None` unless it can outlive the request, and all that has been received has been read.
    ///
    /// # Safety
    /// `stream` is live. If this succeeds, the caller gives it up.
    pub(super) unsafe fn detach(stream: NonNull<php_stream>) -> Option<Self> {
        // SAFETY: as the caller promises. The socket and OpenSSL's connection last as long as the stream.
        unsafe {
            let it = stream.as_ref();
            let has_ties = !it.res.is_null() || !it.ctx.is_null() || !it.readfilters.head.is_null();
            if it.is_persistent() == 0 || has_ties || !it.writefilters.head.is_null() || it.readpos != it.writepos {
                return None;
            }
            let (socket, tls) = transport_of(stream.as_ptr()).filter(|(socket, _)| *socket >= 0)?;
            let descriptor = BorrowedFd::borrow_raw(socket);
            let tls = match tls {
                Some(tls) => {
                    let tls = Tls::of(tls, it.ops.cast(), socket)?;
                    let flags = OFlag::from_bits_retain(fcntl(descriptor, FcntlArg::F_GETFL).ok()?);
                    fcntl(descriptor, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK)).ok()?;
                    Some((tls, flags))
                }
                None => None,
            };
            Some(Self { owned: Some(Owned(stream, ParentsOnly::new(socket))), socket, tls })
        }
    }

    pub(super) fn into_raw(mut self) -> *mut php_stream {
        if let Some((_, flags)) = self.tls {
            let _ = fcntl(self.descriptor(), FcntlArg::F_SETFL(flags));
        }
        self.owned.take().map_or(std::ptr::null_mut(), |Owned(stream, _)| stream.as_ptr())
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open until the stream is freed.
        unsafe { BorrowedFd::borrow_raw(self.socket) }
    }

    /// PHP lets the programs that it starts inherit its sockets.
    pub fn close_on_exec(&self) {
        let _ = fcntl(self.descriptor(), FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC));
    }

    pub fn copy_socket(&self) -> Option<Socket> {
        Socket::copy_of(self.descriptor())
    }

    /// False unless all of it has gone out.
    pub fn send(&mut self, bytes: &[u8]) -> bool {
        match &mut self.tls {
            Some((tls, _)) => tls.send(bytes),
            None => send_now(self.descriptor(), bytes),
        }
    }

    /// Adds all that has arrived. False if no more can.
    pub fn receive(&mut self, received: &mut Vec<u8>) -> bool {
        let mut buffer = [0; 4096];
        loop {
            let count = match &mut self.tls {
                Some((tls, _)) => tls.receive(&mut buffer),
                None => receive_now(self.descriptor(), &mut buffer),
            };
            received.extend(&buffer[..count.unwrap_or(0)]);
            // OpenSSL gives one record at a time.
            if count < Some(if self.tls.is_some() { 1 } else { buffer.len() }) || received.len() > 1 << 24 {
                return count.is_some();
            }
        }
    }

    /// Whether anything has arrived by that time, or the connection has ended.
    pub fn wait_for_input(&self, deadline: i64) -> bool {
        wait_for_input(&[self.descriptor()], deadline)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.tls.iter_mut().filter(|_| self.owned.is_some()).for_each(|(tls, _)| tls.end_quietly());
        DROPPED.lock().extend(self.owned.take());
    }
}

/// Only PHP's own threads may call this.
pub fn free_dropped_streams() {
    let dropped = std::mem::take(&mut *DROPPED.lock());
    for Owned(stream, guard) in dropped {
        drop(guard);
        // SAFETY: the stream is ours. These are the flags with which mysqlnd frees one that has no resource.
        unsafe { _php_stream_free(stream.as_ptr(), (PHP_STREAM_FREE_CLOSE | PHP_STREAM_FREE_RSRC_DTOR) as i32) };
    }
}
