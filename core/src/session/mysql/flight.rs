//! Commands that go out in one write where the server allows, and their replies.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::account::Account;
use super::packets::{CHANGE_USER, Command, END, ERROR, OK, Packet, Reply, ReplyReader};
use crate::engine::Nanos;
use crate::os::clock;
use crate::session::{Answer, Fault, Unfit};

/// A connection, below any driver.
pub trait Wire {
    /// Whole packets.
    fn send(&mut self, bytes: &[u8]) -> Answer;

    fn receive(&mut self, deadline: Nanos) -> Answer<Packet>;
}

/// What is known of how a connection takes commands.
#[derive(Default, Serialize, Deserialize)]
pub struct Manner {
    /// Compression allows only one command at a time, and ProxySQL hangs up on more.
    pub takes_one_at_a_time: bool,
    /// MariaDB answers each new login with the same challenge, so the proof need not wait for it.
    known_challenge: Option<Vec<u8>>,
    pub asked_at: Nanos,
}

/// A new login may only be the first command.
pub struct Flight {
    unsent: VecDeque<Command>,
    unanswered: usize,
    is_logging_in: bool,
    reader: ReplyReader,
    replies: Vec<Reply>,
}

impl Flight {
    pub fn new(commands: Vec<Command>) -> Self {
        let is_logging_in = commands.first().is_some_and(|first| first[0] == CHANGE_USER);
        Self { unsent: commands.into(), unanswered: 0, is_logging_in, reader: ReplyReader::Start, replies: Vec::new() }
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Sends as many as may go now.
    pub fn send(&mut self, wire: &mut dyn Wire, manner: &mut Manner, account: Option<&Account>) -> Answer {
        let early_proof = match (&manner.known_challenge, account) {
            (Some(challenge), Some(account)) if self.is_logging_in => account.answer(challenge)?,
            _ => None,
        };
        let goes_alone = manner.takes_one_at_a_time || (self.is_logging_in && early_proof.is_none());
        self.unanswered = if goes_alone { 1 } else { self.unsent.len() };
        let mut packets: Vec<_> =
            self.unsent.drain(..self.unanswered).map(|it| Packet { sequence: 0, payload: it }).collect();
        if let Some(payload) = early_proof {
            packets.insert(1, Packet { sequence: 2, payload });
        }
        manner.asked_at = clock::monotonic();
        wire.send(&Packet::join(&packets))
    }

    /// After [`Fault::Silent`] it can be called again.
    pub fn finish(
        &mut self,
        wire: &mut dyn Wire,
        manner: &mut Manner,
        account: Option<&Account>,
        deadline: Nanos,
    ) -> Answer<Vec<Reply>> {
        while self.unanswered > 0 {
            let packet = wire.receive(deadline)?;
            if self.is_logging_in && !matches!(packet.payload[..], [OK | ERROR, ..]) {
                go_on_logging_in(packet, wire, manner, account.ok_or(Unfit::Unsupported)?)?;
                continue;
            }
            let Some(reply) = self.reader.add(&packet.payload)? else { continue };
            // The server is about to hang up.
            if let (true, Err(refusal)) = (std::mem::take(&mut self.is_logging_in), &reply) {
                return Err(refusal.into());
            }
            self.replies.push(reply);
            self.unanswered -= 1;
            if self.unanswered == 0 && !self.unsent.is_empty() {
                self.send(wire, manner, account)?;
            }
        }
        Ok(std::mem::take(&mut self.replies))
    }
}

fn go_on_logging_in(request: Packet, wire: &mut dyn Wire, manner: &mut Manner, account: &Account) -> Answer {
    if let Some(known) = &manner.known_challenge {
        return if *known == request.payload { Ok(()) } else { Err(Fault::Lost) };
    }
    let Some(payload) = account.answer(&request.payload)? else { return Ok(()) };
    let has_first_challenge = |first: &[u8]| request.payload.windows(first.len()).any(|part| part == first);
    if request.payload[0] == END
        && !manner.takes_one_at_a_time
        && account.challenge.get(..20).is_some_and(has_first_challenge)
    {
        manner.known_challenge = Some(request.payload);
    }
    manner.asked_at = clock::monotonic();
    wire.send(&Packet::join(&[Packet { sequence: request.sequence.wrapping_add(1), payload }]))
}
