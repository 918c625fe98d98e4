//! Calls between the processes of one user. A message can carry a socket. Nothing here blocks.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::SocketAddr;

use nix::errno::Errno;
use nix::sys::socket::{self as system, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, UnixAddr};

use super::socket::{Socket, has_input};

pub const LONGEST_MESSAGE: usize = 16 * 1024;
/// The most descriptors that Linux lets a message carry.
const MOST_DESCRIPTORS: usize = 253;

/// Such a name is no file, so a killed process leaves nothing behind. It has no permissions either.
#[cfg(target_os = "linux")]
pub(super) fn address(id: i64, suffix: &str) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(name(id, suffix))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn address(id: i64, suffix: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_pathname(format!("/tmp/{}", name(id, suffix)))
}

fn name(id: i64, suffix: &str) -> String {
    format!("windwalker_pool-{id:x}{suffix}")
}

#[cfg(target_os = "linux")]
mod linux {
    use nix::sys::socket::{SockFlag, SockType, getsockopt, sockopt};

    use super::*;

    const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);
    pub const RECEIVING: MsgFlags = MsgFlags::MSG_CMSG_CLOEXEC;

    pub fn open(id: i64) -> nix::Result<(Socket, UnixAddr)> {
        let socket = Socket::new(system::socket(AddressFamily::Unix, SockType::SeqPacket, FLAGS, None)?);
        Ok((socket, UnixAddr::new_abstract(name(id, "-calls").as_bytes())?))
    }

    pub fn accept(listener: &Socket) -> nix::Result<Socket> {
        system::accept4(listener, FLAGS).map(Socket::new)
    }

    pub fn is_own_user(socket: &Socket) -> bool {
        getsockopt(socket, sockopt::PeerCredentials).is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw())
    }
}

#[cfg(target_os = "linux")]
use linux as platform;

/// Other systems lack this kind of socket, so there each worker keeps its sessions.
#[cfg(not(target_os = "linux"))]
mod platform {
    use super::*;

    pub const RECEIVING: MsgFlags = MsgFlags::empty();

    pub fn open(_id: i64) -> nix::Result<(Socket, UnixAddr)> {
        Err(Errno::ENOTSUP)
    }

    pub fn accept(_listener: &Socket) -> nix::Result<Socket> {
        Err(Errno::ENOTSUP)
    }

    pub fn is_own_user(_socket: &Socket) -> bool {
        false
    }
}

#[derive(derive_more::Deref)]
pub struct Listener(Socket);

impl Listener {
    pub fn new(id: i64) -> io::Result<Self> {
        let (socket, address) = platform::open(id)?;
        system::bind(socket.as_fd().as_raw_fd(), &address)?;
        system::listen(&socket, system::Backlog::new(128)?)?;
        Ok(Self(socket))
    }

    /// The calls that have come in. Those of other users are hung up on, unread.
    /// With true, one cannot be taken for lack of a descriptor, and keeps the listener readable.
    pub fn take_calls(&self) -> (Vec<Call>, bool) {
        let mut is_stuck = false;
        let mut accept = || platform::accept(self).inspect_err(|error| is_stuck = *error != Errno::EAGAIN).ok();
        // Linux makes a socket before it finds that nobody is calling.
        let next = || has_input(self.as_fd().as_raw_fd()).then(&mut accept)?;
        (std::iter::from_fn(next).take(128).filter(platform::is_own_user).map(Call).collect(), is_stuck)
    }
}

#[derive(derive_more::Deref)]
pub struct Call(Socket);

pub enum Received {
    Message(Vec<u8>, Option<Socket>),
    NotYet,
    /// The peer has hung up, or has sent what no worker would.
    Ended,
}

impl Call {
    /// `None` unless a process of this user listens under that id, and has room for another call.
    pub fn to(id: i64) -> Option<Self> {
        let (socket, address) = platform::open(id).ok()?;
        system::connect(socket.as_fd().as_raw_fd(), &address).ok()?;
        platform::is_own_user(&socket).then_some(Self(socket))
    }

    /// If this is false, the peer has got none of it.
    pub fn send(&self, message: &[u8], socket: Option<BorrowedFd>) -> bool {
        let sockets = socket.map(|socket| [socket.as_raw_fd()]);
        let control = sockets.as_ref().map(|sockets| ControlMessage::ScmRights(sockets));
        let (own, parts) = (self.as_fd().as_raw_fd(), [IoSlice::new(message)]);
        message.len() <= LONGEST_MESSAGE
            && system::sendmsg::<()>(own, &parts, control.as_slice(), MsgFlags::MSG_NOSIGNAL, None).is_ok()
    }

    pub fn receive(&self) -> Received {
        let (mut message, mut control) = (vec![0; LONGEST_MESSAGE], nix::cmsg_space!([i32; MOST_DESCRIPTORS]));
        let (own, mut parts) = (self.as_fd().as_raw_fd(), [IoSliceMut::new(&mut message)]);
        let received = match system::recvmsg::<()>(own, &mut parts, Some(&mut control), platform::RECEIVING) {
            Ok(received) => received,
            Err(Errno::EAGAIN | Errno::EINTR) => return Received::NotYet,
            Err(_) => return Received::Ended,
        };
        let mut sockets = Vec::new();
        for control in received.cmsgs().into_iter().flatten() {
            if let ControlMessageOwned::ScmRights(descriptors) = control {
                // SAFETY: each descriptor is new, and nobody else has it.
                sockets.extend(descriptors.into_iter().map(|it| unsafe { OwnedFd::from_raw_fd(it) }));
            }
        }
        let (length, is_cut) = (received.bytes, received.flags.intersects(MsgFlags::MSG_TRUNC | MsgFlags::MSG_CTRUNC));
        if length == 0 || is_cut || sockets.len() > 1 {
            return Received::Ended;
        }
        message.truncate(length);
        Received::Message(message, sockets.pop().map(Socket::new))
    }

    /// From now on the peer's sends fail. What it has sent so far can still be received.
    pub fn stop_receiving(&self) {
        let _ = system::shutdown(self.as_fd().as_raw_fd(), system::Shutdown::Read);
    }
}
