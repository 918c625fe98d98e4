//! Idle sessions, which the background thread closes if their places are needed or their time is up. A pool's spares and
//! the parked sessions of reuse are each such a list.

use std::os::fd::{AsFd, AsRawFd};

use super::background::Round;
use crate::engine::{Key, MILLISECOND, Nanos, Reason, SECOND};
use crate::os::clock;
use crate::os::socket::{Socket, receive_now};

/// How often a process with idle sessions looks whether others wait. With [`PATIENCE`], that is well within 100 ms.
pub const LOOK_EVERY: Nanos = 40 * MILLISECOND;
/// A shortfall that ends this soon has been met by another process.
const PATIENCE: Nanos = 20 * MILLISECOND;
const LONGEST_GOODBYE: Nanos = SECOND;
const LONGEST_ABANDONED_QUERY: Nanos = 600 * SECOND;

/// The background thread calls these, so they never block.
pub trait IdleSession {
    /// False while a goodbye would cut an exchange short. It then asks for another round.
    fn can_leave(&mut self, _round: &mut Round) -> bool {
        true
    }

    /// Returns the socket, on which the server will hang up.
    fn say_goodbye(self) -> Option<Socket>;
}

pub struct Idle<S> {
    pub key: Key,
    pub session: S,
    pub since: Nanos,
    pub expires: (Nanos, Reason),
}

/// The server counts a session until it hangs up, so its place is kept until then.
enum Stage<S> {
    Finishing(S),
    AwaitingHangUp(Socket),
    /// Whoever sent the query may still be reading, so nothing is read here.
    AwaitingQuery(Socket),
    Gone,
}

struct Leaving<S> {
    key: Key,
    reason: Reason,
    stage: Stage<S>,
    deadline: Nanos,
}

pub struct IdleSessions<S> {
    /// The oldest first.
    idle: Vec<Idle<S>>,
    leaving: Vec<Leaving<S>>,
    short_since: Option<Nanos>,
}

impl<S> Default for IdleSessions<S> {
    fn default() -> Self {
        Self { idle: Vec::new(), leaving: Vec::new(), short_since: None }
    }
}

impl<S: IdleSession> IdleSessions<S> {
    pub fn add(&mut self, idle: Idle<S>) {
        self.idle.insert(self.idle.partition_point(|other| other.since <= idle.since), idle);
    }

    /// The oldest first.
    pub fn idle(&self) -> &[Idle<S>] {
        &self.idle
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut Idle<S>> {
        self.idle.iter_mut().find(|idle| idle.key == key)
    }

    pub fn take(&mut self, key: Key) -> Option<Idle<S>> {
        Some(self.idle.remove(self.idle.iter().position(|idle| idle.key == key)?))
    }

    /// Each with its reason, and whether it is gone.
    pub fn leaving(&self) -> impl Iterator<Item = (Key, Reason, bool)> {
        self.leaving.iter().map(|it| (it.key, it.reason, matches!(it.stage, Stage::Gone)))
    }

    /// `is_wanted` is told whether the session is idle.
    pub fn retain(&mut self, is_wanted: impl Fn(Key, bool) -> bool) {
        self.idle.retain(|idle| is_wanted(idle.key, true));
        self.leaving.retain(|leaving| is_wanted(leaving.key, false));
    }

    /// For a session that is not in the list. It goes on in [`Self::finish_closing`].
    pub fn close(&mut self, key: Key, session: S, reason: Reason) {
        let deadline = clock::monotonic() + LONGEST_GOODBYE;
        self.leaving.push(Leaving { key, reason, stage: Stage::Finishing(session), deadline });
    }

    pub fn close_idle(&mut self, key: Key, reason: Reason) {
        if let Some(idle) = self.take(key) {
            self.close(key, idle.session, reason);
        }
    }

    /// For a session that its driver has closed.
    pub fn await_hang_up(&mut self, key: Key, socket: Option<Socket>, reason: Reason) {
        let deadline = clock::monotonic() + LONGEST_GOODBYE;
        self.leaving.push(Leaving { key, reason, stage: Stage::after_goodbye(socket), deadline });
    }

    /// For a session that is dropped in the middle of a query. The server notices only when that has ended.
    pub fn await_end_of_query(&mut self, key: Key, socket: Socket) {
        socket.stop_sending();
        socket.probe_peer();
        let (stage, deadline) = (Stage::AwaitingQuery(socket), clock::monotonic() + LONGEST_ABANDONED_QUERY);
        self.leaving.push(Leaving { key, reason: Reason::Requested, stage, deadline });
    }

    /// Closes those whose time is up, and as many as other processes lack places for.
    pub fn expire_and_yield(&mut self, round: &mut Round, shortfall: i64) {
        let closing = self.leaving().filter(|(.., is_gone)| !is_gone).count() as i64;
        let mut owed = self.share_of(round, (shortfall - closing).min(self.idle.len() as i64));
        for idle in std::mem::take(&mut self.idle) {
            // A worker that is busy settles with the others by itself.
            let is_needed = owed > 0 && (round.is_asked || round.now >= idle.since + LOOK_EVERY);
            if is_needed || round.now >= idle.expires.0 {
                owed -= 1;
                self.close(idle.key, idle.session, if is_needed { Reason::Yielded } else { idle.expires.1 });
            } else {
                round.look_again_by(idle.expires.0.min(round.now + LOOK_EVERY));
                self.idle.push(idle);
            }
        }
    }

    fn share_of(&mut self, round: &mut Round, shortfall: i64) -> i64 {
        let began = self.short_since.take().unwrap_or(round.now);
        if shortfall <= 0 || round.is_asked || round.now >= began + PATIENCE {
            return shortfall.max(0);
        }
        self.short_since = Some(began);
        round.look_again_by(began + PATIENCE);
        0
    }

    /// Returns the sessions that have ended just now.
    pub fn finish_closing(&mut self, round: &mut Round) -> Vec<Key> {
        let unfinished = self.leaving.iter_mut().filter(|leaving| !matches!(leaving.stage, Stage::Gone));
        unfinished.filter_map(|leaving| leaving.go_on(round).then_some(leaving.key)).collect()
    }
}

impl<S> Stage<S> {
    fn after_goodbye(socket: Option<Socket>) -> Self {
        socket.inspect(Socket::stop_sending).map_or(Self::Gone, Self::AwaitingHangUp)
    }
}

impl<S: IdleSession> Leaving<S> {
    /// True once it is gone.
    fn go_on(&mut self, round: &mut Round) -> bool {
        let is_late = round.now >= self.deadline;
        if let Stage::Finishing(session) = &mut self.stage
            && (is_late || session.can_leave(round))
            && let Stage::Finishing(session) = std::mem::replace(&mut self.stage, Stage::Gone)
        {
            self.stage = Stage::after_goodbye(session.say_goodbye());
        }
        match &self.stage {
            Stage::AwaitingHangUp(socket) if is_late || has_hung_up(socket) => self.stage = Stage::Gone,
            Stage::AwaitingHangUp(socket) => round.watch(socket.as_fd().as_raw_fd()),
            Stage::AwaitingQuery(socket) if is_late || socket.is_peer_done() => {
                socket.hang_up();
                self.stage = Stage::Gone;
            }
            Stage::AwaitingQuery(_) => round.look_again_by(round.now + LOOK_EVERY),
            Stage::Finishing(_) | Stage::Gone => {}
        }
        let is_gone = matches!(self.stage, Stage::Gone);
        if !is_gone {
            round.look_again_by(self.deadline);
        }
        is_gone
    }
}

/// A server that is sending a long result is not waited for. It stops when the socket is closed.
pub fn has_hung_up(socket: &Socket) -> bool {
    let mut discarded = [0; 4096];
    (0..16).map(|_| receive_now(socket.as_fd(), &mut discarded)).find(|read| *read < Some(1)) != Some(Some(0))
}
