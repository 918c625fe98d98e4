//! A pool's idle sessions, and its dropped ones whose queries still run.
//!
//! The background thread only ends a session and frees its place. The pool drops the connection when it next looks.

use std::os::fd::AsFd;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;

use super::background::{self, Round};
use super::idle::{Idle, IdleSession, IdleSessions, LOOK_EVERY};
use super::registry::HostSeat;
use crate::engine::host::{Line, MAX_LIMIT};
use crate::engine::{Key, Ledger, Nanos, Phase, Reason};
use crate::os::socket::{Socket, send_now};
use crate::os::{clock, fork};

/// How to end a session without its driver.
#[derive(Default)]
pub struct Ending {
    /// `None` for a database that is a file.
    pub socket: Option<Socket>,
    /// What tells the server that the client meant to leave.
    pub last_words: &'static [u8],
    /// For any other limit that counts the session.
    pub when_ended: Option<Box<dyn FnOnce() + Send>>,
}

impl IdleSession for Ending {
    fn say_goodbye(self) -> Option<Socket> {
        if let Some(socket) = &self.socket {
            send_now(socket.as_fd(), self.last_words);
        }
        if let Some(tell) = self.when_ended {
            tell();
        }
        self.socket
    }
}

#[derive(Default)]
pub struct Spares {
    sessions: IdleSessions<Ending>,
    /// The thread's copy of the pool's seat.
    seat: Option<HostSeat>,
}

type Enlisted = Vec<Weak<Mutex<Spares>>>;

static OF_ALL_POOLS: LazyLock<Mutex<fork::Local<Enlisted>>> = LazyLock::new(Mutex::default);

impl Spares {
    pub fn enlist() -> Arc<Mutex<Self>> {
        let spares = Arc::default();
        let mut all = OF_ALL_POOLS.lock();
        all.get_mut().retain(|spares| spares.strong_count() > 0);
        all.get_mut().push(Arc::downgrade(&spares));
        spares
    }

    pub fn add(spares: &Mutex<Self>, key: Key, session: Ending, expires: Nanos) {
        if background::employ(tend_all) {
            let since = clock::monotonic();
            spares.lock().sessions.add(Idle { key, session, since, expires: (expires, Reason::IdleTimeout) });
            background::look_by(since + LOOK_EVERY);
        }
    }

    /// Only a place on the host needs the thread. The pool looks for itself.
    pub fn add_closing(spares: &Mutex<Self>, key: Key, socket: Socket, has_place: bool) {
        spares.lock().sessions.await_end_of_query(key, socket);
        if has_place && background::employ(tend_all) {
            background::look_by(0);
        }
    }

    /// If so, the session is forgotten.
    pub fn is_query_over(&mut self, key: Key) -> bool {
        self.finish_closing(&mut Round::beginning_now());
        let is_over = self.sessions.leaving().all(|(other, _, is_gone)| other != key || is_gone);
        self.sessions.retain(|other, _| other != key || !is_over);
        is_over
    }

    pub fn has(&self, key: Key) -> bool {
        self.has_ended(key) || self.sessions.idle().iter().any(|idle| idle.key == key)
    }

    pub fn has_ended(&self, key: Key) -> bool {
        self.sessions.leaving().any(|(known, ..)| known == key)
    }

    /// Keeps the sessions that the thread has ended from being lent.
    pub fn mark_ended<D>(&self, ledger: &mut Ledger<D>) {
        for (key, reason, _) in self.sessions.leaving() {
            ledger.at(key).mark(reason);
        }
    }

    /// Takes back from the thread all that is no longer idle.
    pub fn follow<D>(&mut self, ledger: &Ledger<D>) {
        self.sessions
            .retain(|key, is_idle| ledger.slots().phase(key).is_some_and(|phase| !is_idle || phase == Phase::Idle));
    }

    /// The slots that have lost their places.
    pub fn closed(&self) -> impl Iterator<Item = Key> {
        self.sessions.leaving().filter(|(.., is_gone)| *is_gone).map(|(key, ..)| key)
    }

    pub fn copy_seat(&mut self, seat: Option<&HostSeat>) {
        self.seat = seat.cloned();
    }

    fn tend(&mut self, round: &mut Round) {
        match self.seat.as_ref().filter(|seat| seat.is_intact()) {
            Some(seat) => {
                let shortfall = Line::at(seat, round.now).pressure(MAX_LIMIT).shortfall;
                self.sessions.expire_and_yield(round, shortfall);
                self.finish_closing(round);
            }
            // The pool copies its seat at its next change, and does not wake the thread then.
            None if !self.sessions.idle().is_empty() || self.sessions.leaving().any(|(.., is_gone)| !is_gone) => {
                round.look_again_by(round.now + LOOK_EVERY);
            }
            None => {}
        }
    }

    fn finish_closing(&mut self, round: &mut Round) {
        for key in self.sessions.finish_closing(round) {
            let was_idle =
                self.sessions.leaving().any(|(other, reason, _)| other == key && reason != Reason::Requested);
            if let Some(seat) = self.seat.as_ref().filter(|seat| seat.is_intact()) {
                seat.give_up_place(was_idle);
            }
        }
    }
}

fn tend_all(round: &mut Round) {
    let all: Vec<_> = OF_ALL_POOLS.lock().get_mut().iter().filter_map(Weak::upgrade).collect();
    for spares in all {
        spares.lock().tend(round);
    }
}
