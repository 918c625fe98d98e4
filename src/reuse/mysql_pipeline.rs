//! MySQL's commands and their replies, on a stream that no handle has.

use super::session::Answer;
use crate::drivers::mysql::wire::{self, Command, Reply};
use crate::engine::Nanos;
use crate::zend::below::mysql::Stream;
use crate::zend::mysqlnd::{packets_of, read_packet};

pub struct Pipeline {
    pub stream: Stream,
    received: Vec<u8>,
    unread_replies: usize,
}

impl Pipeline {
    pub fn new(stream: Stream) -> Self {
        Self { stream, received: Vec::new(), unread_replies: 0 }
    }

    pub fn send(&mut self, commands: &[Command]) -> bool {
        self.unread_replies = commands.len();
        self.stream.send(&packets_of(commands))
    }

    /// The error is never [`Answer::Good`]. Anything that comes besides the replies is a bad sign.
    pub fn replies(&mut self, deadline: Nanos) -> Result<Vec<Reply>, Answer> {
        loop {
            if !self.stream.receive(&mut self.received) {
                return Err(Answer::Bad);
            }
            let mut rest = self.received.as_slice();
            let mut next_reply = || wire::read_reply(|| read_packet(|length| rest.split_off(..length).map(Vec::from)));
            if let Some(replies) = (0..self.unread_replies).map(|_| next_reply()).collect() {
                let is_all = rest.is_empty();
                (self.received, self.unread_replies) = Default::default();
                return if is_all { Ok(replies) } else { Err(Answer::Bad) };
            }
            if !self.stream.wait_for_input(deadline) {
                return Err(Answer::Awaited);
            }
        }
    }

    pub fn exchange(&mut self, commands: &[Command], deadline: Nanos) -> Result<Vec<Reply>, Answer> {
        if self.send(commands) { self.replies(deadline) } else { Err(Answer::Bad) }
    }
}
