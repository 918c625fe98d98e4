//! The wire of a session that no handle has. It never blocks past a deadline.

use std::any::Any;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use super::flight::Wire;
use super::packets::Packet;
use crate::engine::Nanos;
use crate::os::socket::{PollFlags, Socket, receive_now, send_now, wait_for};
use crate::session::{Answer, Fault};

/// No reply to a command of ours comes near this.
const MOST_UNREAD: usize = 1 << 24;

/// A socket, and whatever encrypts it. The background thread uses it too, so it never calls PHP.
pub trait Transport: Any + Send {
    fn socket(&self) -> BorrowedFd<'_>;

    /// False unless all of it has gone out.
    fn send(&mut self, bytes: &[u8]) -> bool;

    /// How many bytes had arrived. `None` if no more can.
    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize>;
}

impl Transport for Socket {
    fn socket(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }

    fn send(&mut self, bytes: &[u8]) -> bool {
        send_now(self.as_fd(), bytes)
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        receive_now(self.as_fd(), buffer)
    }
}

pub struct Stream {
    pub transport: Box<dyn Transport>,
    unread: Vec<u8>,
}

impl Stream {
    pub fn new(transport: Box<dyn Transport>) -> Self {
        Self { transport, unread: Vec::new() }
    }

    /// Whether the server has spoken unasked, or has hung up.
    pub fn has_input(&mut self) -> bool {
        !self.unread.is_empty() || self.transport.receive(&mut [0]) != Some(0)
    }
}

impl Wire for Stream {
    fn send(&mut self, bytes: &[u8]) -> Answer {
        if self.transport.send(bytes) { Ok(()) } else { Err(Fault::Lost) }
    }

    fn receive(&mut self, deadline: Nanos) -> Answer<Packet> {
        loop {
            let mut rest = self.unread.as_slice();
            if let Some(packet) = Packet::read(|length| rest.split_off(..length).map(Vec::from)) {
                self.unread.drain(..self.unread.len() - rest.len());
                return Ok(packet);
            }
            let mut buffer = [0; 4096];
            match self.transport.receive(&mut buffer) {
                Some(0) if wait_for(&[self.transport.socket().as_raw_fd()], PollFlags::POLLIN, deadline) => {}
                Some(0) => return Err(Fault::Silent),
                Some(count) if self.unread.len() < MOST_UNREAD => self.unread.extend(&buffer[..count]),
                _ => return Err(Fault::Lost),
            }
        }
    }
}
