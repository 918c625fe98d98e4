//! The socket below one of PHP's streams.

use std::ffi::{CStr, c_int};
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::NonNull;

use super::sys::{php_netstream_data_t, php_stream};
use crate::os::socket::Socket;

/// A second descriptor of the socket.
///
/// # Safety
/// `stream` is live.
pub(super) unsafe fn copy_socket(stream: *mut php_stream) -> Option<Socket> {
    const AS_DESCRIPTOR_FOR_SELECT: c_int = super::sys::PHP_STREAM_AS_FD_FOR_SELECT as c_int;
    let mut socket: RawFd = -1;
    // SAFETY: this cast only stores the descriptor, which is open during the call.
    unsafe {
        (*(*stream).ops).cast?(stream, AS_DESCRIPTOR_FOR_SELECT, (&raw mut socket).cast());
        (socket >= 0).then(|| Socket::copy_of(BorrowedFd::borrow_raw(socket)))?
    }
}

/// How the data of each of PHP's own sockets begins. Only the openssl extension's has the second field.
#[repr(C)]
struct Data {
    socket: php_netstream_data_t,
    tls: Option<NonNull<std::ffi::c_void>>,
}

/// The descriptor, and OpenSSL's connection if there is one. `None` for a stream of any other kind, such as Swoole's.
///
/// # Safety
/// `stream` is live.
pub(super) unsafe fn transport_of(stream: *mut php_stream) -> Option<(RawFd, Option<NonNull<std::ffi::c_void>>)> {
    // SAFETY: the label tells whose data it is.
    unsafe {
        let data = (*stream).abstract_.cast::<Data>();
        match CStr::from_ptr((*(*stream).ops).label).to_bytes() {
            b"tcp_socket" | b"unix_socket" => Some(((*data.cast::<php_netstream_data_t>()).socket, None)),
            b"tcp_socket/ssl" => Some(((*data).socket.socket, (*data).tls)),
            _ => None,
        }
    }
}
