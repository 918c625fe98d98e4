//! A socket by which any process of the host can wake one thread. A ring carries one byte, and gets no answer.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use super::socket::{Socket, receive_now};

#[derive(derive_more::Deref)]
pub struct Bell(Socket);

/// Such a name is no file, so a killed process leaves nothing behind.
#[cfg(target_os = "linux")]
fn address(id: i64) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(format!("windwalker_pool-{id:x}"))
}

#[cfg(not(target_os = "linux"))]
fn address(id: i64) -> io::Result<SocketAddr> {
    SocketAddr::from_pathname(format!("/tmp/windwalker_pool-{id:x}"))
}

impl Bell {
    pub fn new(id: i64) -> io::Result<Self> {
        Ok(Self(Socket::new(UnixDatagram::bind_addr(&address(id)?)?.into())))
    }

    /// Never waits. Nothing happens if there is no such bell.
    pub fn ring(id: i64, byte: u8) {
        let ring = |socket: UnixDatagram| socket.set_nonblocking(true).and(socket.send_to_addr(&[byte], &address(id)?));
        let _ = UnixDatagram::unbound().and_then(ring);
    }

    /// The bytes of the rings so far.
    pub fn take_rings(&self) -> Vec<u8> {
        let mut byte = [0];
        let next = || (receive_now(self.as_fd(), &mut byte) == Some(1)).then_some(byte[0]);
        std::iter::from_fn(next).take(1024).collect()
    }
}
