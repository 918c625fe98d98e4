//! Sockets, used without ever blocking.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::errno::Errno;
pub use nix::poll::PollFlags;
use nix::sys::socket::{MsgFlags, Shutdown, recv, send, setsockopt, shutdown, sockopt};

use super::clock;
use super::parents_only::ParentsOnly;

/// A descriptor that no child inherits.
pub struct Socket {
    _guard: ParentsOnly,
    descriptor: OwnedFd,
}

impl Socket {
    pub fn new(descriptor: OwnedFd) -> Self {
        Self { _guard: ParentsOnly::new(descriptor.as_fd()), descriptor }
    }

    /// A second descriptor, which stays valid whatever the owner of the first does.
    pub fn copy_of(descriptor: BorrowedFd) -> Option<Self> {
        descriptor.try_clone_to_owned().ok().map(Self::new)
    }

    /// From now on a child inherits it, as it does a driver's.
    pub fn into_descriptor(self) -> OwnedFd {
        self.descriptor
    }

    /// The peer reads the end of the stream, whoever else has the socket open.
    pub fn stop_sending(&self) {
        let _ = shutdown(self.descriptor.as_raw_fd(), Shutdown::Write);
    }

    /// Whether the peer has closed its end, or has sent so much that it may be waiting for a reader. Nothing is read.
    pub fn is_peer_done(&self) -> bool {
        #[cfg(target_os = "linux")]
        const CLOSED: PollFlags = PollFlags::from_bits_retain(libc::POLLRDHUP);
        #[cfg(not(target_os = "linux"))]
        const CLOSED: PollFlags = PollFlags::POLLHUP;
        let (socket, mut unread) = (self.descriptor.as_raw_fd(), [0; 16 * 1024]);
        wait_for(&[socket], CLOSED, 0)
            || recv(socket, &mut unread, MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_PEEK) == Ok(unread.len())
    }

    /// Ends the connection, whoever else has the socket open.
    pub fn hang_up(&self) {
        let _ = shutdown(self.descriptor.as_raw_fd(), Shutdown::Both);
    }

    /// Has the system end a TCP connection within seconds if the peer cannot be reached.
    pub fn probe_peer(&self) {
        let _ = setsockopt(self, sockopt::KeepAlive, &true);
        #[cfg(target_os = "linux")]
        let _ = setsockopt(self, sockopt::TcpKeepIdle, &1)
            .and(setsockopt(self, sockopt::TcpKeepInterval, &1))
            .and(setsockopt(self, sockopt::TcpUserTimeout, &3000));
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// Closes the socket, and leaves a dead one under its number for its owner to close.
///
/// # Safety
/// The descriptor is the caller's own.
pub unsafe fn close_early(socket: RawFd) {
    if let Ok(dead) = std::os::unix::net::UnixDatagram::unbound() {
        // SAFETY: as the caller promises.
        unsafe {
            libc::dup2(dead.as_raw_fd(), socket);
            libc::fcntl(socket, libc::F_SETFD, libc::FD_CLOEXEC);
        }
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

/// Whether the socket has something to read, or has ended.
pub fn has_input(socket: RawFd) -> bool {
    wait_for(&[socket], PollFlags::POLLIN, 0)
}

/// Whether any of the sockets is ready, or has ended, by that time on the monotonic clock. A closed one counts as ended.
pub fn wait_for(sockets: &[RawFd], events: PollFlags, deadline: i64) -> bool {
    let mut watched: Vec<_> =
        sockets.iter().map(|&fd| libc::pollfd { fd, events: events.bits(), revents: 0 }).collect();
    while sockets.iter().all(|socket| *socket >= 0) {
        let left = (deadline.saturating_sub(clock::monotonic()).max(0) as u64).div_ceil(1_000_000);
        // SAFETY: the list has this length, and the call changes nothing about a descriptor.
        let ready = unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as _, left.try_into().unwrap_or(-1)) };
        if Errno::result(ready) != Err(Errno::EINTR) {
            return ready != 0;
        }
    }
    true
}
