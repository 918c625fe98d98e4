//! A socket by which a process of the same user, or root, can wake one thread. A ring carries one byte, and gets no answer.

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixDatagram;

use nix::sys::socket::{MsgFlags, recvmsg};

use super::peers::address;
use super::socket::Socket;

#[derive(derive_more::Deref)]
pub struct Bell(Socket);

impl Bell {
    pub fn new(id: i64) -> io::Result<Self> {
        let socket = UnixDatagram::bind_addr(&address(id, "")?)?;
        #[cfg(target_os = "linux")]
        nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::PassCred, &true)?;
        Ok(Self(Socket::new(socket.into())))
    }

    /// Never waits. Nothing happens if there is no such bell.
    pub fn ring(id: i64, byte: u8) {
        let ring =
            |socket: UnixDatagram| socket.set_nonblocking(true).and(socket.send_to_addr(&[byte], &address(id, "")?));
        let _ = UnixDatagram::unbound().and_then(ring);
    }

    /// The bytes of the rings so far, but for those of other users.
    pub fn take_rings(&self) -> Vec<u8> {
        std::iter::from_fn(|| self.next_ring()).take(1024).flatten().collect()
    }

    /// The room for the sender's identity leaves none for descriptors, so the system closes any that were sent along.
    #[cfg(target_os = "linux")]
    fn next_ring(&self) -> Option<Option<u8>> {
        use nix::sys::socket::{ControlMessageOwned::ScmCredentials, UnixCredentials};
        use nix::unistd::{geteuid, getuid};

        let (mut byte, mut control) = ([0], nix::cmsg_space!(UnixCredentials));
        let mut parts = [IoSliceMut::new(&mut byte)];
        let ring =
            recvmsg::<()>(self.as_fd().as_raw_fd(), &mut parts, Some(&mut control), MsgFlags::MSG_DONTWAIT).ok()?;
        let trusted = [0, getuid().as_raw(), geteuid().as_raw()];
        let is_trusted = |message| matches!(message, ScmCredentials(sender) if trusted.contains(&sender.uid()));
        Some(ring.cmsgs().is_ok_and(|mut messages| messages.any(is_trusted)).then_some(byte[0]))
    }

    /// Here the socket is a file, whose permissions keep others out.
    #[cfg(not(target_os = "linux"))]
    fn next_ring(&self) -> Option<Option<u8>> {
        let mut byte = [0];
        let mut parts = [IoSliceMut::new(&mut byte)];
        recvmsg::<()>(self.as_fd().as_raw_fd(), &mut parts, None, MsgFlags::MSG_DONTWAIT).ok()?;
        Some(Some(byte[0]))
    }
}
