//! A pool's idle sessions, which the background thread closes if their places are needed or their time is up.
//!
//! The thread only ends the session and frees the place. The pool drops the connection when it next looks.

use std::os::fd::AsFd;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;

use super::background::{self, Goodbye, LOOK_EVERY, Round};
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

enum Stage {
    Idle { ending: Ending, since: Nanos, expires: Nanos },
    Closing(Reason, Goodbye),
    Closed(Reason),
}

#[derive(Default)]
pub struct Spares {
    sessions: Vec<(Key, Stage)>,
    /// The thread's copy of the pool's seat.
    seat: Option<HostSeat>,
    short_since: Option<Nanos>,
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

    pub fn add(spares: &Mutex<Self>, key: Key, ending: Ending, expires: Nanos) {
        if background::employ(tend_all) {
            let since = clock::monotonic();
            spares.lock().sessions.push((key, Stage::Idle { ending, since, expires }));
            background::look_by(since + LOOK_EVERY);
        }
    }

    pub fn has(&self, key: Key) -> bool {
        self.sessions.iter().any(|(known, _)| *known == key)
    }

    pub fn has_ended(&self, key: Key) -> bool {
        self.sessions.iter().any(|(known, stage)| *known == key && !matches!(stage, Stage::Idle { .. }))
    }

    /// Keeps the sessions that the thread has ended from being lent.
    pub fn mark_ended<D>(&self, ledger: &mut Ledger<D>) {
        for (key, stage) in &self.sessions {
            if let Stage::Closing(reason, _) | Stage::Closed(reason) = stage {
                ledger.at(*key).mark(*reason);
            }
        }
    }

    /// Takes back from the thread all that is no longer idle.
    pub fn follow<D>(&mut self, ledger: &Ledger<D>) {
        self.sessions.retain(|(key, stage)| match (ledger.slots().phase(*key), stage) {
            (phase, Stage::Idle { .. }) => phase == Some(Phase::Idle),
            (phase, _) => phase.is_some(),
        });
    }

    /// The slots that have lost their places.
    pub fn closed(&self) -> impl Iterator<Item = Key> {
        self.sessions.iter().filter(|(_, stage)| matches!(stage, Stage::Closed(_))).map(|(key, _)| *key)
    }

    pub fn copy_seat(&mut self, seat: Option<&HostSeat>) {
        self.seat = seat.cloned();
    }

    fn tend(&mut self, round: &mut Round) {
        let Some(seat) = self.seat.as_ref().filter(|seat| seat.is_intact()) else {
            // The pool copies a new seat at its next change, as just after its first spare, and does not ring for that.
            if !self.sessions.is_empty() {
                round.look_again_by(round.now + LOOK_EVERY);
            }
            return;
        };
        let closing = self.sessions.iter().filter(|(_, stage)| matches!(stage, Stage::Closing(..))).count() as i64;
        let shortfall = Line::at(seat, round.now).pressure(MAX_LIMIT).shortfall - closing;
        let mut owed = round.share_of(shortfall, &mut self.short_since);
        for (_, stage) in &mut self.sessions {
            if let Stage::Idle { ending, since, expires } = stage {
                // A pool that is in use settles with the others by itself.
                let is_needed = owed > 0 && round.now >= *since + LOOK_EVERY;
                if !is_needed && round.now < *expires {
                    round.look_again_by(round.now + LOOK_EVERY);
                    continue;
                }
                owed -= 1;
                let when_ended = ending.when_ended.take();
                let reason = if is_needed { Reason::Yielded } else { Reason::IdleTimeout };
                *stage = match ending.socket.take() {
                    Some(socket) => {
                        send_now(socket.as_fd(), ending.last_words);
                        Stage::Closing(reason, Goodbye::begin(socket))
                    }
                    None => close(seat, reason),
                };
                when_ended.into_iter().for_each(|tell| tell());
            }
            if let Stage::Closing(reason, goodbye) = stage
                && goodbye.is_over(round)
            {
                *stage = close(seat, *reason);
            }
        }
    }
}

fn close(seat: &HostSeat, reason: Reason) -> Stage {
    seat.give_up_idle();
    Stage::Closed(reason)
}

fn tend_all(round: &mut Round) {
    let all: Vec<_> = OF_ALL_POOLS.lock().get_mut().iter().filter_map(Weak::upgrade).collect();
    all.iter().for_each(|spares| spares.lock().tend(round));
}
