//! One worker's sessions to one server. It keeps the same books as a pool, and obeys the same gates.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, ThreadId};

use super::login::{Login, Share};
use super::parked::{Parked, Session};
use super::recent::Frequency;
use crate::engine::host::offers::{self, Tag};
use crate::engine::host::{Memory, notices};
use crate::engine::{Demand, Gates, Key, Ledger, MILLISECOND, Nanos, Permit, Phase, Reason, SECOND, admit_filler};
use crate::host::background::{self, Round};
use crate::host::board::{self, Board};
use crate::host::idle::{Idle, IdleSessions, LOOK_EVERY};
use crate::host::{Gatekeeper, Rules, Sizes, Stay};
use crate::os::socket::Socket;
use crate::os::{clock, futex};
use crate::session::watch::ClientId;
use crate::session::{Dialect, Fault, Unfit};

/// A connect waits this long at most for parked sessions, and a handle for its locks to be freed.
pub const PATIENCE: Nanos = 100 * MILLISECOND;
/// A parked session that takes longer to answer is closed.
const LONGEST_SILENCE: Nanos = 3 * SECOND;
/// How long the host remembers that a login's sessions cannot be parked. Finding that out again uses some of a quota.
const BAN: Nanos = 10 * SECOND;
/// A quicker login costs little more than moving a session and resetting it.
const DEAR_LOGIN_SECONDS: f64 = 0.001;

#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// Zero is none.
    pub host_max_size: i64,
    pub wait_timeout: Nanos,
    pub idle_timeout: Nanos,
    pub max_lifetime: Nanos,
}

/// Where a session comes from. It goes along when the session moves.
#[derive(Clone)]
pub struct Origin {
    pub login: Login,
    /// When its login began.
    pub opened: Nanos,
    pub retires: Nanos,
    /// What [`Server::era`] was before that.
    pub era: u64,
    /// Its login has been asked for more than once.
    pub has_recurred: bool,
}

/// A session that a handle has.
pub struct InUse {
    pub client: ClientId,
    /// Or else why it is not to be parked.
    pub state: Result<Session, Unfit>,
    /// How many children the process had made by then.
    pub children: u32,
    /// For a session that has never been parked, how often its login had been asked for.
    pub first_use: Option<Frequency>,
}

/// What is kept about each session, beside the engine's slot.
#[derive(Default)]
pub struct SessionDetails {
    pub origin: Option<Origin>,
    pub loan: Option<InUse>,
}

pub struct Server {
    pub name: String,
    pub worker: ThreadId,
    pub limits: Limits,
    pub gates: Gatekeeper,
    /// Connects that are under way, which keep it from being forgotten.
    pub callers: u32,
    pub last_connect: Nanos,
    dialect: Dialect,
    folder: Vec<u8>,
    board: Arc<Board>,
    ledger: Ledger<SessionDetails>,
    sessions: IdleSessions<Parked>,
    /// When it last looked whether the server has ended any parked session.
    last_look: Nanos,
}

fn reason_for(unfit: Unfit) -> Reason {
    match unfit {
        Unfit::TooOld => Reason::MaxLifetime,
        Unfit::Yielded => Reason::Yielded,
        Unfit::Surplus => Reason::StackFull,
        Unfit::Outdated | Unfit::ReadOnly | Unfit::Paused => Reason::Retired,
        Unfit::Busy | Unfit::Broken | Unfit::ChangedParameter | Unfit::PreparedTransaction => Reason::ResetFailed,
        Unfit::NoThread => Reason::Error,
        _ => Reason::Requested,
    }
}

impl Server {
    /// The error says why the host's files cannot be used.
    pub fn join(name: String, dialect: Dialect, folder: Vec<u8>) -> Result<Self, String> {
        let (gates, limits, ledger, sessions): (Gatekeeper, _, _, _) = Default::default();
        gates.join(name.as_bytes(), folder.clone(), Stay::Process)?;
        let (worker, board) = (thread::current().id(), Board::of(&folder)?);
        let (callers, last_connect, last_look) = Default::default();
        Ok(Self {
            name,
            worker,
            limits,
            gates,
            callers,
            last_connect,
            dialect,
            folder,
            board,
            ledger,
            sessions,
            last_look,
        })
    }

    pub fn ledger(&self) -> &Ledger<SessionDetails> {
        &self.ledger
    }

    pub fn change<R>(&mut self, step: impl FnOnce(&mut Ledger<SessionDetails>) -> R) -> R {
        self.gates.publishing(&mut self.ledger, step)
    }

    pub fn details(&mut self, key: Key) -> Option<&mut SessionDetails> {
        self.ledger.details_mut(key)
    }

    pub fn origin(&self, key: Key) -> Option<&Origin> {
        self.ledger.slots().get(key)?.details.origin.as_ref()
    }

    pub fn has_dear_logins(&self) -> bool {
        let counters = self.ledger.counters();
        counters.connect_seconds >= counters.connects as f64 * DEAR_LOGIN_SECONDS
    }

    /// The oldest first.
    pub fn parked(&self) -> impl DoubleEndedIterator<Item = (&Idle<Parked>, &Origin)> {
        self.sessions.idle().iter().filter_map(|idle| Some((idle, self.origin(idle.key)?)))
    }

    pub fn parked_or_lent(&self) -> impl Iterator<Item = &Origin> {
        let slots = self.ledger.slots().iter().filter(|(_, slot)| matches!(slot.phase, Phase::Idle | Phase::Lent));
        slots.filter_map(|(_, slot)| slot.details.origin.as_ref())
    }

    /// Those that a connect may get, the newest first.
    pub fn on_offer(&self, now: Nanos) -> impl Iterator<Item = (&Idle<Parked>, &Origin)> {
        self.parked().rev().filter(move |(idle, origin)| self.is_on_offer(idle, origin, now))
    }

    pub fn is_on_offer(&self, idle: &Idle<Parked>, origin: &Origin, now: Nanos) -> bool {
        let is_stalled = idle.session.pending_since().is_some_and(|since| now - since > PATIENCE);
        !is_stalled && now < idle.expires.0 && self.objection_to(origin, now).is_none()
    }

    /// Makes sure of the host's files, and publishes the limit.
    pub fn refresh(&mut self) {
        let sizes = Sizes { host_max: self.limits.host_max_size, max: 0, min: 0 };
        self.gates.refresh(sizes, self.ledger.counters(), false);
        if !self.gates.with_seat(offers::is_enlisted) {
            self.advertise(clock::monotonic());
        }
        if let Ok(board) = Board::of(&self.folder) {
            self.board = board;
        }
        self.change(|_| ());
    }

    pub fn rules(&self) -> Rules {
        Rules { host_limit: self.limits.host_max_size, ..Rules::default() }
    }

    /// That of the folder, and that of this server.
    fn orders(&self, in_board: usize, in_file: usize) -> [u64; 2] {
        [self.board.read(in_board), self.gates.with_seat(|seat| seat.memory().word(in_file).load(SeqCst))]
    }

    /// Changes with each flush, and with each administrative statement that a worker of the folder sends.
    pub fn era(&self) -> u64 {
        self.board.era(self.dialect, self.orders(board::FLUSHED, notices::FLUSHED)[1])
    }

    /// Why the host does not want a session of this origin parked now. What the session itself shows, its server's type judges.
    pub fn objection_to(&self, origin: &Origin, now: Nanos) -> Option<Unfit> {
        let tag = origin.login.tag;
        if board::is_paused(self.orders(board::PAUSED, notices::PAUSED)) {
            Some(Unfit::Paused)
        } else if origin.era != self.era() {
            Some(Unfit::Outdated)
        } else if self.gates.with_seat(|seat| notices::is_retired(seat.memory(), tag, origin.opened, now)) {
            Some(Unfit::ReadOnly)
        } else if now >= origin.retires || now - origin.opened >= self.limits.max_lifetime {
            Some(Unfit::TooOld)
        } else {
            self.gates
                .with_seat(|seat| notices::reason_of_ban(seat.memory(), tag, now))
                .and_then(|it| Unfit::from_repr(it.into()))
        }
    }

    /// A slot for a new session, if the host has a place for a caller that began to wait at `arrival`.
    pub fn begin_opening(&mut self, arrival: Option<Nanos>) -> Option<Key> {
        let (rules, mut permit) = (self.rules(), Permit::default());
        self.gates.publishing(&mut self.ledger, |ledger| {
            let is_admitted = self.gates.ask(&rules, arrival, |gates| reserve(ledger, &mut permit, gates));
            is_admitted.then(|| ledger.begin_build(&mut permit))
        })
    }

    /// Counts one more place, for a session that still has its own with another worker. `None` if none may move now.
    pub fn expect_session(&mut self) -> Option<Permit> {
        let mut permit = Permit::default();
        self.change(|ledger| reserve(ledger, &mut permit, &Gates::default()));
        if self.gates.with_seat(offers::begin_move) {
            return Some(permit);
        }
        self.change(|ledger| ledger.give_up(&mut permit));
        None
    }

    /// That session has come, and is now in hand.
    pub fn receive_session(&mut self, mut permit: Permit, origin: Origin) -> Key {
        self.change(|ledger| {
            let key = ledger.begin_build(&mut permit);
            ledger.at(key).take_back();
            ledger.give_up(&mut permit);
            ledger.details_mut(key).expect("it is new").origin = Some(origin);
            key
        })
    }

    /// For a session that the worker has in hand.
    pub fn park(&mut self, key: Key, session: Parked, since: Nanos) {
        let retires = self.origin(key).map_or(0, |origin| origin.retires);
        let idle_ends = since.saturating_add(self.limits.idle_timeout);
        let expires =
            if idle_ends < retires { (idle_ends, Reason::IdleTimeout) } else { (retires, Reason::MaxLifetime) };
        if !session.can_move() {
            self.gates.with_seat(|seat| notices::Event::EncryptedSessionParked.note(seat.memory(), since));
        }
        match self.change(|ledger| ledger.at(key).store()) {
            Ok(_) => self.sessions.add(Idle { key, session, since, expires }),
            Err(reason) => self.sessions.close(key, session, reason),
        }
    }

    /// Takes a parked session in hand.
    pub fn unpark(&mut self, key: Key) -> Option<Idle<Parked>> {
        let idle = self.sessions.take(key)?;
        self.change(|ledger| ledger.at(key).inspect());
        Some(idle)
    }

    /// For a parked session that has been sent to another worker.
    pub fn hand_over(&mut self, key: Key) {
        if let Some(idle) = self.sessions.take(key) {
            idle.session.let_go();
            self.change(|ledger| ledger.at(key).hand_over());
            self.advertise(clock::monotonic());
        }
    }

    /// For a session in hand. It ends in [`Self::settle`].
    pub fn close(&mut self, key: Key, session: Parked, reason: Reason) {
        self.sessions.close(key, session, reason);
    }

    pub fn close_parked(&mut self, key: Key, reason: Reason) {
        self.sessions.close_idle(key, reason);
    }

    /// For a session that its driver has closed. Without a socket to watch, the place is free at once.
    pub fn await_hang_up(&mut self, key: Key, socket: Option<Socket>, reason: Reason) {
        self.sessions.await_hang_up(key, socket, reason);
    }

    /// Counts a session that is closed although its handle has only just let go of it.
    pub fn count_not_parked(&self, unfit: Unfit) -> Reason {
        self.gates.with_seat(|seat| notices::count_not_parked(seat.memory(), unfit as u8));
        reason_for(unfit)
    }

    /// The same for one whose reset has shown that. What would hold for the login's other sessions too, the host remembers.
    pub fn count_failed_reset(&self, key: Key, fault: &Fault, now: Nanos) -> Reason {
        let unfit = if let Fault::Unfit(unfit) = fault { *unfit } else { Unfit::Broken };
        if let (Unfit::Pooler | Unfit::LoginHook | Unfit::Unsupported | Unfit::Quota, Some(origin)) =
            (unfit, self.origin(key))
        {
            self.ban(&origin.login, unfit, now);
        }
        self.count_not_parked(unfit)
    }

    pub fn ban(&self, login: &Login, unfit: Unfit, now: Nanos) {
        let until = now + if unfit == Unfit::Quota { notices::LONGEST_BAN } else { BAN.min(self.limits.max_lifetime) };
        self.gates.with_seat(|seat| notices::ban(seat.memory(), login.tag, unfit as u8, until, now));
    }

    /// Closes a parked session of that share, unless one is closing already. Those that a waiter could take go last,
    /// and those that are on offer with a `spared` tag not at all.
    pub fn make_room(&mut self, share: Share, spared: &[Tag], now: Nanos) -> Option<Key> {
        let is_spared = |key: Key| {
            self.on_offer(now)
                .any(|(it, origin)| it.key == key && it.session.can_move() && spared.contains(&origin.login.tag))
        };
        let is_in_share = |key: &Key| self.origin(*key).is_some_and(|origin| origin.login.is_in(share));
        let wished = self.gates.with_seat(|seat| offers::wished_tags(seat, now));
        let is_wished =
            |(idle, origin): &(&Idle<Parked>, &Origin)| idle.session.can_move() && wished.contains(&origin.login.tag);
        let closing = self.sessions.leaving().map(|(key, ..)| key).find(is_in_share);
        let key = closing.or_else(|| {
            Some(
                self.parked()
                    .filter(|(idle, _)| is_in_share(&idle.key) && !is_spared(idle.key))
                    .min_by_key(is_wished)?
                    .0
                    .key,
            )
        })?;
        self.close_parked(key, Reason::Yielded);
        Some(key)
    }

    /// Reads what has arrived for a parked session, and closes it if that is bad news. False while an answer is outstanding.
    pub fn look_at(&mut self, key: Key, round: &mut Round) -> bool {
        let Some(Idle { session, .. }) = self.sessions.get_mut(key) else { return true };
        let pending_since = session.pending_since();
        let reason = match (session.finish(0), pending_since) {
            (Ok(()), _) => return true,
            (Err(Fault::Silent), Some(since)) if round.now - since < LONGEST_SILENCE => {
                round.watch(session.socket());
                return false;
            }
            (Err(fault), Some(_)) => self.count_failed_reset(key, &fault, round.now),
            (Err(_), None) => Reason::PingFailed,
        };
        self.close_parked(key, reason);
        true
    }

    /// Closes the parked sessions that are expired, broken or needed by others. It never blocks.
    pub fn tend(&mut self, round: &mut Round) {
        if self.ledger.slots().count_all() == self.ledger.slots().borrowed() {
            return;
        }
        self.refresh();
        // Each move begins a round, and each look is a system call.
        let looks_at_all = round.now - self.last_look >= LOOK_EVERY / 2;
        if looks_at_all {
            self.last_look = round.now;
        }
        let examine = |(idle, origin): (&Idle<Parked>, _)| {
            (idle.key, self.objection_to(origin, round.now), idle.session.is_pending())
        };
        for (key, objection, is_pending) in self.parked().map(examine).collect::<Vec<_>>() {
            match objection {
                Some(unfit) => self.close_parked(key, reason_for(unfit)),
                None if round.must_close_all => self.close_parked(key, Reason::Retired),
                None if is_pending || looks_at_all => drop(self.look_at(key, round)),
                None => {}
            }
        }
        let shortfall = if self.sessions.idle().is_empty() { 0 } else { self.gates.shortfall(0, || 0) };
        self.sessions.expire_and_yield(round, shortfall);
        self.settle(round);
    }

    /// For after any change: frees the places of the sessions that have ended, tells the host, and wakes its waiters.
    pub fn settle(&mut self, round: &mut Round) {
        self.sessions.finish_closing(round);
        let leaving: Vec<_> = self.sessions.leaving().collect();
        if leaving.iter().any(|(.., is_gone)| *is_gone) {
            self.gates.with_seat(|seat| notices::note_closed(seat.memory()));
        }
        for (key, reason, is_gone) in leaving {
            self.change(|ledger| {
                ledger.at(key).evict(reason);
                ledger.at(key).begin_close();
                if is_gone {
                    ledger.at(key).finish_close();
                }
            });
        }
        self.sessions.retain(|key, _| self.ledger.slots().phase(key).is_some());
        self.advertise(round.now);
    }

    /// The same for the worker's own thread, which leaves the waiting to the background thread.
    pub fn settle_now(&mut self) {
        self.settle(&mut Round::beginning_now());
        if self.ledger.slots().count(Phase::Closing) > 0 {
            background::look_by(0);
        }
    }

    pub(super) fn advertise(&self, now: Nanos) {
        let (flush, era) = (board::flush_mark(self.orders(board::FLUSHED, notices::FLUSHED)), self.era());
        let mut unlent = self.ledger.slots().iter().filter(|(_, slot)| slot.phase != Phase::Lent);
        let is_behind = unlent.any(|(_, slot)| slot.details.origin.as_ref().is_some_and(|origin| origin.era != era));
        let tags = self.on_offer(now).filter(|(idle, _)| idle.session.can_move()).map(|(_, origin)| origin.login.tag);
        self.gates.with_seat(|seat| {
            offers::enlist(seat, if is_behind { !flush } else { flush });
            offers::publish(seat, tags, self.sessions.idle().last().map_or(self.last_connect, |idle| idle.since));
            for record in offers::ring_alarms(seat, now) {
                futex::wake(offers::alarm(seat.memory(), record));
            }
        });
    }
}

fn reserve(ledger: &mut Ledger<SessionDetails>, permit: &mut Permit, gates: &Gates) -> bool {
    admit_filler(ledger, permit, &Demand { max_size: i64::MAX, ..Demand::default() }, gates, i64::MAX).is_ok()
}
