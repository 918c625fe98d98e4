//! One worker's sessions to one server. It keeps the same books as a pool, and obeys the same gates.

use std::thread::{self, ThreadId};

use super::login::Login;
use super::session::{Answer, LONGEST_SILENCE, Session};
use super::settings::Limits;
use crate::engine::{Demand, Key, Ledger, NEVER, Nanos, Permit, Phase, Reason, SECOND, admit_filler};
use crate::host::background::{Goodbye, LOOK_EVERY, Round};
use crate::host::{Gatekeeper, Rules, Sizes, Stay};
use crate::os::socket::Socket;
use crate::zend::ClientId;

/// What is kept about each session, beside the engine's slot.
#[derive(Default)]
pub struct Details {
    pub login: Login,
    /// `None` if it cannot be parked, and while the worker has it in hand.
    pub session: Option<Box<dyn Session>>,
    /// The connection that has it, while it is lent.
    pub client: Option<ClientId>,
    /// How many children the process had made when it was lent.
    pub children: u32,
    pub retires: Nanos,
    pub parked: Nanos,
    goodbye: Option<Goodbye>,
}

pub struct Server {
    pub name: String,
    pub worker: ThreadId,
    pub limits: Limits,
    pub gates: Gatekeeper,
    /// Connects that are under way, which keep it from being forgotten.
    pub callers: u32,
    ledger: Ledger<Details>,
    short_since: Option<Nanos>,
}

impl Server {
    /// The error says why the host's file cannot be used.
    pub fn join(name: String, folder: Vec<u8>) -> Result<Self, String> {
        let (gates, limits, ledger): (Gatekeeper, _, _) = Default::default();
        gates.join(name.as_bytes(), folder, Stay::Process)?;
        Ok(Self { name, worker: thread::current().id(), limits, gates, callers: 0, ledger, short_since: None })
    }

    pub fn ledger(&self) -> &Ledger<Details> {
        &self.ledger
    }

    pub fn change<R>(&mut self, step: impl FnOnce(&mut Ledger<Details>) -> R) -> R {
        self.gates.publishing(&mut self.ledger, step)
    }

    pub fn details(&mut self, key: Key) -> Option<&mut Details> {
        self.ledger.details_mut(key)
    }

    /// Makes sure of the host's file, and publishes the limit there.
    pub fn refresh(&mut self) {
        self.gates.refresh(
            Sizes { host_max: self.limits.host_max_size, max: 0, min: 0 },
            self.ledger.counters(),
            false,
        );
        self.change(|_| ());
    }

    pub fn rules(&self) -> Rules {
        Rules { host_limit: self.limits.host_max_size, ..Rules::default() }
    }

    pub fn in_phase(&self, phase: Phase) -> impl Iterator<Item = (Key, &Details)> {
        self.ledger.slots().iter().filter(move |(_, slot)| slot.phase == phase).map(|(key, slot)| (key, &slot.details))
    }

    pub fn keys_in(&self, phase: Phase) -> Vec<Key> {
        self.in_phase(phase).map(|(key, _)| key).collect()
    }

    /// A slot for a new session, if the host has a place for a caller that began to wait at `arrival`.
    pub fn begin_opening(&mut self, arrival: Option<Nanos>) -> Option<Key> {
        let (rules, mut permit) = (self.rules(), Permit::default());
        let demand = Demand { max_size: i64::MAX, ..Demand::default() };
        self.gates.publishing(&mut self.ledger, |ledger| {
            self.gates
                .ask(&rules, arrival, |gates| admit_filler(ledger, &mut permit, &demand, gates, i64::MAX))
                .ok()?;
            Some(ledger.begin_build(&mut permit))
        })
    }

    /// Takes in hand the session of this login that was parked last, and says when that was.
    pub fn unpark(&mut self, login: &Login, now: Nanos) -> Option<(Key, Box<dyn Session>, Nanos)> {
        let fitting = self.in_phase(Phase::Idle).filter(|(_, it)| it.login == *login && now < self.expiry(it).0);
        let (key, _) = fitting.max_by_key(|(_, details)| details.parked)?;
        self.change(|ledger| ledger.at(key).inspect());
        let details = self.details(key)?;
        Some((key, details.session.take()?, details.parked))
    }

    fn expiry(&self, details: &Details) -> (Nanos, Reason) {
        match details.parked.saturating_add(self.limits.idle_timeout) {
            idle_ends if idle_ends < details.retires => (idle_ends, Reason::IdleTimeout),
            _ => (details.retires, Reason::MaxLifetime),
        }
    }

    /// For a session that the worker has parked or has in hand.
    pub fn close(&mut self, key: Key, reason: Reason) {
        let session = self.details(key).and_then(|details| details.session.take());
        self.await_hang_up(key, reason, session.and_then(Session::say_goodbye));
    }

    pub fn close_parked(&mut self, reason: Reason) {
        self.keys_in(Phase::Idle).into_iter().for_each(|key| self.close(key, reason));
    }

    /// Without a socket to watch, the place is freed at once.
    pub fn await_hang_up(&mut self, key: Key, reason: Reason, socket: Option<Socket>) {
        self.change(|ledger| {
            ledger.at(key).evict(reason);
            ledger.at(key).begin_close();
            match ledger.details_mut(key).zip(socket) {
                Some((it, socket)) => *it = Details { goodbye: Some(Goodbye::begin(socket)), ..Details::default() },
                None => ledger.at(key).finish_close(),
            }
        });
    }

    /// When the background thread must first look at a session that has been parked now.
    pub fn first_look(&self, key: Key, now: Nanos) -> Nanos {
        let expires = self.ledger.slots().get(key).map_or(NEVER, |slot| self.expiry(&slot.details).0);
        expires.min(now + if self.limits.host_max_size > 0 { LOOK_EVERY } else { SECOND })
    }

    /// Closes the parked sessions that are expired, broken or needed by others. It never blocks.
    pub fn tend(&mut self, round: &mut Round) {
        if self.ledger.slots().count(Phase::Idle) > 0 {
            self.refresh();
        }
        self.finish_closing(round);
        for key in self.keys_in(Phase::Idle) {
            let fault = self.fault_of(key, round.now).or(round.must_close_all.then_some(Reason::Retired));
            fault.into_iter().for_each(|reason| self.close(key, reason));
        }
        let shortfall = self.gates.shortfall(0, || 0) - self.ledger.slots().count(Phase::Closing);
        let mut parked: Vec<_> = self.in_phase(Phase::Idle).map(|(key, details)| (details.parked, key)).collect();
        parked.sort();
        let owed = round.share_of(shortfall.min(parked.len() as i64), &mut self.short_since);
        parked.drain(..owed as usize).for_each(|(_, key)| self.close(key, Reason::Yielded));
        parked.into_iter().for_each(|(_, key)| round.look_again_by(self.first_look(key, round.now)));
        self.finish_closing(round);
    }

    fn fault_of(&mut self, key: Key, now: Nanos) -> Option<Reason> {
        let (expires, reason) = self.expiry(&self.ledger.slots().get(key)?.details);
        let details = self.details(key)?;
        match details.session.as_mut()?.answer(now) {
            Answer::Bad => Some(Reason::ResetFailed),
            Answer::Awaited if now >= details.parked + LONGEST_SILENCE => Some(Reason::ResetFailed),
            _ => (now >= expires).then_some(reason),
        }
    }

    /// Frees the places of the sessions that the server has ended by now.
    pub fn finish_closing(&mut self, round: &mut Round) {
        let is_over = |(_, it): &(Key, &Details)| it.goodbye.as_ref().is_none_or(|goodbye| goodbye.is_over(round));
        let over: Vec<_> = self.in_phase(Phase::Closing).filter(is_over).map(|(key, _)| key).collect();
        over.into_iter().for_each(|key| self.change(|ledger| ledger.at(key).finish_close()));
    }

    pub fn is_needed(&self) -> bool {
        self.callers > 0 || self.ledger.slots().count_all() > 0
    }
}
