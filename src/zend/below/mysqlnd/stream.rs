//! A stream that has been taken from its mysqlnd connection.
//!
//! It is read and written below PHP, which could warn, run an error handler, or be the wrong thread's.

use std::any::Any;
use std::os::fd::{BorrowedFd, IntoRawFd, RawFd};
use std::ptr::{self, NonNull};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use parking_lot::Mutex;

use crate::os::parents_only::ParentsOnly;
use crate::os::socket::{Socket, close_early, receive_now, send_now};
use crate::os::tls::Tls;
use crate::session::mysql::Transport;
use crate::zend::module::PhpThread;
use crate::zend::stream::transport_of;
use crate::zend::sys::{self, PHP_STREAM_FREE_CLOSE, PHP_STREAM_FREE_RSRC_DTOR, php_stream};

pub struct DetachedStream {
    /// `None` once it has been given back.
    owned: Option<Owned>,
    socket: RawFd,
    _guard: ParentsOnly,
    /// With the socket's flags from before it was kept from blocking.
    tls: Option<(Tls, OFlag)>,
}

struct Owned(NonNull<php_stream>);

// SAFETY: the stream is in persistent memory, has no resource, context or filter, and is freed only by PHP's threads.
unsafe impl Send for Owned {}
// SAFETY: as above. OpenSSL's connection is used only through `&mut self`.
unsafe impl Send for DetachedStream {}

static DROPPED: Mutex<Vec<Owned>> = Mutex::new(Vec::new());

impl DetachedStream {
    /// `None` unless it can outlive the request, and all that has been received has been read.
    ///
    /// # Safety
    /// `stream` is live. If this succeeds, the caller gives it up.
    pub(super) unsafe fn of(stream: NonNull<php_stream>) -> Option<Self> {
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
            Some(Self { owned: Some(Owned(stream)), socket, _guard: ParentsOnly::new(descriptor), tls })
        }
    }

    fn into_raw(mut self) -> Option<NonNull<php_stream>> {
        if let Some((_, flags)) = self.tls {
            let _ = fcntl(self.socket(), FcntlArg::F_SETFL(flags));
        }
        self.owned.take().map(|Owned(stream)| stream)
    }
}

impl Transport for DetachedStream {
    fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open until the stream is dropped.
        unsafe { BorrowedFd::borrow_raw(self.socket) }
    }

    fn send(&mut self, bytes: &[u8]) -> bool {
        match &mut self.tls {
            Some((tls, _)) => tls.send(bytes),
            None => send_now(self.socket(), bytes),
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        match &mut self.tls {
            Some((tls, _)) => tls.receive(buffer),
            None => receive_now(self.socket(), buffer),
        }
    }
}

/// PHP's thread may be idle for long, so the socket is closed now and the rest is freed later.
impl Drop for DetachedStream {
    fn drop(&mut self) {
        let Some(owned) = self.owned.take() else { return };
        if let Some((tls, _)) = &mut self.tls {
            tls.end_quietly();
        }
        // SAFETY: the socket is this stream's.
        unsafe { close_early(self.socket) };
        DROPPED.lock().push(owned);
    }
}

pub fn free_dropped_streams(_: PhpThread) {
    let dropped = std::mem::take(&mut *DROPPED.lock());
    for Owned(stream) in dropped {
        // SAFETY: the stream is ours. These are the flags with which mysqlnd frees one that has no resource.
        unsafe { sys::_php_stream_free(stream.as_ptr(), (PHP_STREAM_FREE_CLOSE | PHP_STREAM_FREE_RSRC_DTOR) as i32) };
    }
}

/// A stream as mysqlnd opens them, and whether it is new.
///
/// # Safety
/// This is one of PHP's threads, in a request.
pub(super) unsafe fn attach(transport: Box<dyn Transport>) -> Option<(NonNull<php_stream>, bool)> {
    match (transport as Box<dyn Any>).downcast::<DetachedStream>() {
        Ok(stream) => Some((stream.into_raw()?, false)),
        // SAFETY: as the caller promises.
        Err(other) => Some((unsafe { stream_on(*other.downcast().ok()?) }?, true)),
    }
}

/// PHP lists each stream among the request's resources and the persistent ones. mysqlnd takes its own off both lists.
///
/// # Safety
/// As for [`attach`].
unsafe fn stream_on(socket: Socket) -> Option<NonNull<php_stream>> {
    let (socket, id) = (socket.into_descriptor().into_raw_fd(), c"windwalker_pool");
    // SAFETY: the stream owns the descriptor. Each list has an entry for it, whose memory is of that list's kind.
    unsafe {
        #[cfg(not(php_debug))]
        let stream = NonNull::new(sys::_php_stream_sock_open_from_socket(socket, id.as_ptr()))?;
        #[cfg(php_debug)]
        let stream = NonNull::new(sys::_php_stream_sock_open_from_socket(
            socket,
            id.as_ptr(),
            0,
            id.as_ptr(),
            0,
            ptr::null(),
            0,
        ))?;
        let without_destructor = |list: *mut sys::HashTable, remove: &dyn Fn(*mut sys::HashTable)| {
            let destructor = (*list).pDestructor.take();
            remove(list);
            (*list).pDestructor = destructor;
        };
        without_destructor(&raw mut (*sys::executor()).persistent_list, &|list| {
            let entry =
                sys::zend_hash_str_find(list, id.as_ptr(), id.count_bytes()).as_ref().map(|it| it.payload.counted);
            sys::zend_hash_str_del(list, id.as_ptr(), id.count_bytes());
            libc::free(entry.unwrap_or_default().cast());
        });
        let resource = std::mem::replace(&mut (*stream.as_ptr()).res, ptr::null_mut());
        without_destructor(&raw mut (*sys::executor()).regular_list, &|list| {
            sys::zend_hash_index_del(list, (*resource).handle as sys::zend_ulong);
        });
        ext_php_rs::alloc::efree(resource.cast());
        Some(stream)
    }
}

/// PHP lets the programs that it starts inherit its sockets.
///
/// # Safety
/// `stream` is live.
pub(super) unsafe fn close_on_exec(stream: *mut php_stream) {
    // SAFETY: as the caller promises. The descriptor is open during the call.
    unsafe {
        if let Some((socket, _)) = transport_of(stream).filter(|(socket, _)| *socket >= 0) {
            let _ = fcntl(BorrowedFd::borrow_raw(socket), FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC));
        }
    }
}
