//! The socket below one of PHP's streams.

use std::ffi::{CStr, c_int};
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::NonNull;

use super::sys::{self, php_netstream_data_t, php_stream};
use crate::engine::{Nanos, SECOND};
use crate::os::socket::Socket;

/// # Safety
/// `stream` is live.
pub(super) unsafe fn socket_of(stream: *mut php_stream) -> Option<RawFd> {
    const AS_DESCRIPTOR_FOR_SELECT: c_int = sys::PHP_STREAM_AS_FD_FOR_SELECT as c_int;
    let mut socket: RawFd = -1;
    // SAFETY: this cast only stores the descriptor.
    unsafe { (*(*stream).ops).cast?(stream, AS_DESCRIPTOR_FOR_SELECT, (&raw mut socket).cast()) };
    (socket >= 0).then_some(socket)
}

/// A second descriptor of the socket.
///
/// # Safety
/// `stream` is live.
pub(super) unsafe fn copy_socket(stream: *mut php_stream) -> Option<Socket> {
    // SAFETY: the descriptor is open during the call.
    unsafe { Socket::copy_of(BorrowedFd::borrow_raw(socket_of(stream)?)) }
}

/// That of a stream which has been given none. A negative time is no limit.
pub fn default_timeout() -> Nanos {
    let seconds = String::from_utf8_lossy(&super::module::setting(c"default_socket_timeout")).trim().parse();
    seconds.map_or(60 * SECOND, |seconds: i64| seconds.saturating_mul(SECOND))
}

/// A negative time is no limit.
///
/// # Safety
/// `stream` is live.
pub(super) unsafe fn set_read_timeout(stream: *mut php_stream, time: Nanos) {
    const READ_TIMEOUT: c_int = sys::PHP_STREAM_OPTION_READ_TIMEOUT as c_int;
    let (seconds, fraction) = if time < 0 { (-1, 0) } else { (time / SECOND, time % SECOND) };
    let mut timeout = sys::timeval { tv_sec: seconds, tv_usec: (fraction / 1000) as _ };
    // SAFETY: as the caller promises. This option takes a time.
    unsafe { sys::_php_stream_set_option(stream, READ_TIMEOUT, 0, (&raw mut timeout).cast()) };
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
            b"tcp_socket" | b"unix_socket" | b"generic_socket" => {
                Some(((*data.cast::<php_netstream_data_t>()).socket, None))
            }
            b"tcp_socket/ssl" => Some(((*data).socket.socket, (*data).tls)),
            _ => None,
        }
    }
}
