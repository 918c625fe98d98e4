//! Sockets, used without ever blocking.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, Shutdown, recv, send, shutdown};

use super::clock;
use super::fork::ParentsOnly;

/// A descriptor that no child inherits.
pub struct Socket {
    _guard: ParentsOnly,
    descriptor: OwnedFd,
}

impl Socket {
    pub fn new(descriptor: OwnedFd) -> Self {
        // SAFETY: fields are dropped in order, so the guard goes first.
        Self { _guard: unsafe { ParentsOnly::new(descriptor.as_raw_fd()) }, descriptor }
    }

    /// A second descriptor, which stays valid whatever the owner of the first does.
    pub fn copy_of(descriptor: BorrowedFd) -> Option<Self> {
        descriptor.try_clone_to_owned().ok().map(Self::new)
    }

    /// The peer reads the end of the stream, whoever else has the socket open.
    pub fn stop_sending(&self) {
        let _ = shutdown(self.descriptor.as_raw_fd(), Shutdown::Write);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// False unless all of it has gone out.
pub fn send_now(socket: BorrowedFd, bytes: &[u8]) -> bool {
    send(socket.as_raw_fd(), bytes, MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL) == Ok(bytes.len())
}

/// How many bytes had arrived. `None` if no more can.
pub fn receive_now(socket: BorrowedFd, buffer: &mut [u8]) -> Option<usize> {
    match recv(socket.as_raw_fd(), buffer, MsgFlags::MSG_DONTWAIT) {
        Err(Errno::EAGAIN | Errno::EINTR) => Some(0),
        received => received.ok().filter(|count| *count > 0),
    }
}

/// Whether any of the sockets has something to read, or has ended, by that time on the monotonic clock.
pub fn wait_for_input(sockets: &[BorrowedFd], deadline: i64) -> bool {
    wait_for(sockets, PollFlags::POLLIN, deadline)
}

pub fn wait_for(sockets: &[BorrowedFd], events: PollFlags, deadline: i64) -> bool {
    let mut watched: Vec<_> = sockets.iter().map(|socket| PollFd::new(*socket, events)).collect();
    loop {
        let left = (deadline.saturating_sub(clock::monotonic()).max(0) as u64).div_ceil(1_000_000);
        match poll(&mut watched, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)) {
            Err(Errno::EINTR) => {}
            ready => return ready != Ok(0),
        }
    }
}
