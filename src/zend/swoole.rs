//! A function of Swoole's C interface, which is found at run time.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

use super::{Outcome, check};
use crate::os::socket::PollFlags;
use crate::os::symbols;

/// Lets other coroutines run until the socket is ready or the time is over. No cancellation ends it sooner, and outside
/// a coroutine it blocks. False if this Swoole lacks the function.
pub fn poll_socket(socket: c_int, events: PollFlags, milliseconds: u16) -> Outcome<bool> {
    type Poll = unsafe extern "C" fn(*mut libc::pollfd, libc::nfds_t, c_int) -> c_int;
    static POLL: OnceLock<Option<Poll>> = OnceLock::new();
    // SAFETY: it stands in for `poll()`, and so has its signature.
    let as_poll = |found: NonNull<c_void>| unsafe { std::mem::transmute::<*mut c_void, Poll>(found.as_ptr()) };
    let Some(poll) = POLL.get_or_init(|| symbols::find(c"swoole_coroutine_poll").map(as_poll)) else {
        return Ok(false);
    };
    check()?;
    let mut wanted = libc::pollfd { fd: socket, events: events.bits(), revents: 0 };
    // SAFETY: there is one entry. Swoole stays loaded while PHP runs, and keeps this stack and PHP's state meanwhile.
    unsafe { poll(&raw mut wanted, 1, milliseconds.into()) };
    check().map(|()| true)
}
