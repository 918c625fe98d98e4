//! What may keep a pool from building although it has room: its breaker, and the limit of its host.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::folder::HostError;
use super::member::Member;
use super::registry::{HostSeat, Stay};
use super::spares::{Ending, Spares};
use super::viewing;
use crate::engine::host::{Holdings, Line, MAX_LIMIT, completes_deadlock};
use crate::engine::{
    Breaker, Counters, Gates, Key, Ledger, MILLISECOND, Nanos, NoPlaces, Phase, Places, SECOND, seconds_between,
};
use crate::os::clock;
use crate::os::socket::Socket;

/// With more busy pools than places, each keeps its place this long, or for twenty times its build.
const SHORTEST_TURN: Nanos = 100 * MILLISECOND;
/// Nothing wakes a sleeper when another task releases a connection.
const LONGEST_NAP: Nanos = 20 * MILLISECOND;

/// A time-out comes in bursts, so its warning names only a few.
pub const MOST_NAMED_IN_A_WARNING: usize = 10;

/// The options that the gates go by.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    pub threshold: i64,
    pub grace: Nanos,
    pub probe_patience: Nanos,
    pub host_limit: i64,
}

impl Rules {
    pub fn has_breaker(&self) -> bool {
        self.threshold > 0
    }

    pub fn has_host_limit(&self) -> bool {
        self.host_limit > 0
    }
}

pub struct Sizes {
    pub host_max: i64,
    pub max: i64,
    pub min: i64,
}

/// For a log. It takes what [`Gatekeeper::processes`] gives.
pub fn describe_processes(processes: &[(i64, i64)]) -> String {
    if processes.is_empty() {
        return "No process holds one now.".into();
    }
    let described = processes.iter().take(MOST_NAMED_IN_A_WARNING).map(|(id, places)| format!("{id} has {places}"));
    format!("Of the processes, {}.", described.collect::<Vec<_>>().join(", "))
}

/// What a caller that cannot be woken does before it asks again.
pub enum Nap {
    Seconds(f64),
    /// It now goes first, which the host has to be told.
    None,
    Deadlock,
}

#[derive(Default)]
pub struct Gatekeeper {
    member: RefCell<Option<Box<Member>>>,
    /// `None` until the background thread is given a session to look after.
    spares: RefCell<Option<Arc<Mutex<Spares>>>>,
    is_host_wide: Cell<bool>,
    /// The breaker's state, for a pool that has no seat in the host's file.
    own_breaker: [AtomicU64; 2],
    /// Until then the warm path need not wonder whether the file is still there.
    trusted_until: Cell<Nanos>,
    turn_ends: Cell<Nanos>,
    /// When the first of the callers arrived for whom it last wanted places.
    wanting_since: Cell<Option<Nanos>>,
}

impl Gatekeeper {
    pub fn join(&self, name: &[u8], configured_folder: Vec<u8>, stay: Stay) -> Result<(), HostError> {
        self.member.replace(Some(Box::new(Member::join(name, configured_folder, stay)?)));
        self.is_host_wide.set(true);
        Ok(())
    }

    pub fn into_member(self) -> Option<Member> {
        self.forget_spares();
        self.member.into_inner().map(|member| *member)
    }

    #[inline(always)]
    pub fn is_host_wide(&self) -> bool {
        self.is_host_wide.get()
    }

    /// The default unless there is a seat.
    pub fn with_seat<R: Default>(&self, work: impl FnOnce(&HostSeat) -> R) -> R {
        self.member.borrow().as_ref().and_then(|member| member.own_seat()).map(work).unwrap_or_default()
    }

    fn own_breaker(&self) -> Breaker<'_> {
        let [state, first_failure] = &self.own_breaker;
        Breaker { state, first_failure, probe_notes: None }
    }

    /// Joins again if need be. While nothing watches for other workers, the warm path is kept off, because it is the
    /// general one that starts the watch.
    pub fn refresh(&self, sizes: Sizes, counters: &Counters, is_unwatched: bool) {
        let needs_watch = is_unwatched && self.holds_places();
        let trusted_until = self.member.borrow_mut().as_mut().map_or(0, |member| member.rejoin_if_need_be(counters));
        self.with_seat(|seat| seat.publish_options(sizes.host_max.min(MAX_LIMIT), sizes.max, sizes.min));
        self.trusted_until.set(if needs_watch { 0 } else { trusted_until });
    }

    pub fn notice_change_of_user(&self) {
        self.member.borrow_mut().iter_mut().for_each(|member| member.notice_change_of_user());
    }

    /// Why it could not join again.
    pub fn host_error(&self) -> Option<HostError> {
        self.member.borrow().as_ref()?.error.clone()
    }

    /// `arrival` is when the caller began to wait.
    pub fn ask<R>(&self, rules: &Rules, arrival: Option<Nanos>, ask: impl FnOnce(&Gates) -> R) -> R {
        if !rules.has_breaker() && !self.is_host_wide() {
            return ask(&Gates::default());
        }
        let (now, member) = (clock::monotonic(), self.member.borrow());
        let seat = member.as_ref().and_then(|member| member.own_seat());
        let places = seat.map(|seat| Line::at(seat, now));
        ask(&Gates {
            now,
            arrival: arrival.unwrap_or(now),
            breaker: rules.has_breaker().then(|| seat.map_or(self.own_breaker(), |seat| seat.breaker(now))),
            grace: rules.grace,
            probe_patience: rules.probe_patience,
            places: rules.has_host_limit().then(|| places.as_ref().map_or(&NoPlaces as &dyn Places, |it| it)),
        })
    }

    /// Whether the gates would let anything through, whatever the rules.
    #[inline(always)]
    pub fn is_calm(&self) -> bool {
        !self.is_host_wide() && !self.own_breaker().is_open()
    }

    #[inline(always)]
    pub fn is_trusted(&self, now: Nanos) -> bool {
        !self.is_host_wide() || now < self.trusted_until.get()
    }

    /// Whether a returned connection can stay without a look at who waits.
    #[inline(always)]
    pub fn may_keep(&self, never_yields: bool) -> bool {
        !self.is_host_wide()
            || matches!(self.member.try_borrow_mut().as_deref(), Ok(Some(member))
                if member.error.is_none() && (never_yields || !member.seat.may_anybody_wait()))
    }

    /// Makes a change to the ledger and tells the host. The background thread stands still meanwhile.
    #[inline(never)]
    pub fn publishing<D, R>(&self, ledger: &mut Ledger<D>, step: impl FnOnce(&mut Ledger<D>) -> R) -> R {
        let spares = self.spares.borrow();
        let mut spares = spares.as_deref().map(Mutex::lock);
        if let Some(spares) = spares.as_deref_mut() {
            spares.mark_ended(ledger);
            self.publish(ledger, Some(spares));
        }
        let result = step(ledger);
        self.publish(ledger, spares.as_deref_mut());
        result
    }

    fn publish<D>(&self, ledger: &Ledger<D>, mut spares: Option<&mut Spares>) {
        let (mut slots, mut idle, borrowed) =
            (ledger.slots().count_all(), ledger.slots().count(Phase::Idle), ledger.slots().borrowed());
        if let Some(spares) = spares.as_deref_mut() {
            spares.follow(ledger);
            slots -= spares.closed().count() as i64;
            idle -= spares.closed().filter(|key| ledger.slots().phase(*key) == Some(Phase::Idle)).count() as i64;
        }
        let member = self.member.borrow();
        let seat = member.as_ref().and_then(|member| member.own_seat());
        if let Some(seat) = seat {
            seat.publish_holdings(Holdings {
                slots,
                total: slots - ledger.slots().count(Phase::Reserved),
                idle,
                borrowed,
            });
            seat.publish_counters(ledger.counters());
        }
        spares.into_iter().for_each(|spares| spares.copy_seat(seat));
    }

    /// Lets the background thread end an idle session. The next change must be published.
    pub fn spare(&self, key: Key, ending: impl FnOnce() -> Option<Ending>, expires: Nanos) {
        let spares = Arc::clone(self.spares.borrow_mut().get_or_insert_with(Spares::enlist));
        let is_new = !spares.lock().has(key);
        is_new.then(ending).flatten().into_iter().for_each(|ending| Spares::add(&spares, key, ending, expires));
    }

    /// Counts a dropped connection's session until the server has hung up on this socket.
    pub fn await_end_of_query(&self, key: Key, socket: Socket) {
        let spares = Arc::clone(self.spares.borrow_mut().get_or_insert_with(Spares::enlist));
        Spares::add_closing(&spares, key, socket, self.is_host_wide());
    }

    /// Whether that has happened.
    pub fn is_query_over(&self, key: Key) -> bool {
        self.spares.borrow().as_ref().is_none_or(|spares| spares.lock().is_query_over(key))
    }

    /// Whether the background thread has ended that session.
    pub fn has_ended(&self, key: Key) -> bool {
        self.spares.borrow().as_ref().is_some_and(|spares| spares.lock().has_ended(key))
    }

    pub fn forget_spares(&self) {
        self.spares.take().into_iter().for_each(|spares| *spares.lock() = Spares::default());
    }

    #[inline(always)]
    pub fn publish_warm<D>(&self, ledger: &Ledger<D>, is_borrow: bool) {
        if self.is_host_wide()
            && let Ok(Some(member)) = self.member.try_borrow_mut().as_deref()
        {
            member.seat.publish_use(ledger.slots().count(Phase::Idle), ledger.slots().borrowed());
            if is_borrow {
                member.seat.publish_borrows(ledger.counters().borrows);
            }
        }
    }

    /// A waiter that `has_been_woken` has not taken its place yet, and keeps its ticket until then.
    pub fn publish_waiters(
        &self,
        waiting: i64,
        wanted: i64,
        first_arrival: Option<Nanos>,
        has_been_woken: bool,
        now: Nanos,
    ) {
        self.wanting_since.update(|since| since.filter(|_| has_been_woken).or(first_arrival));
        self.with_seat(|seat| {
            seat.publish_waiting(waiting);
            Line::at(seat, now)
                .want(if seat.limit() > 0 { wanted } else { 0 }, self.wanting_since.get().unwrap_or(now));
        });
    }

    /// For `maxWait`, which counts the whole host if the limit does.
    pub fn others_waiting(&self) -> i64 {
        self.with_seat(|seat| if seat.limit() > 0 { Line::at(seat, clock::monotonic()).others_waiting() } else { 0 })
    }

    pub fn holds_places(&self) -> bool {
        self.with_seat(|seat| seat.limit() > 0 && seat.held() > 0)
    }

    /// The places that it holds under the same name as `other`.
    pub fn places_beside(&self, other: &Self) -> i64 {
        let file = other.with_seat(|seat| Some(seat.memory().identity));
        self.with_seat(|seat| if Some(seat.memory().identity) == file { seat.held() } else { 0 })
    }

    /// Process ids with their places, the most places first.
    pub fn processes(&self) -> Vec<(i64, i64)> {
        self.with_seat(|seat| viewing::processes(seat.memory(), &seat.memory().locks))
    }

    /// `own_places` is how many places the process holds, if it blocks while it waits for one more.
    pub fn plan_nap(&self, rules: &Rules, arrival: Nanos, deadline: Nanos, own_places: Option<i64>) -> Nap {
        let now = clock::monotonic();
        match own_places.filter(|_| rules.has_host_limit()) {
            Some(places) if self.with_seat(|seat| seat.block_with(places)) => Nap::None,
            Some(_) if self.with_seat(|seat| completes_deadlock(seat, now)) => Nap::Deadlock,
            _ => {
                let next_look = self.ask(rules, Some(arrival), |gates| gates.next_look(true));
                Nap::Seconds(seconds_between(now, next_look.min(deadline).min(now + LONGEST_NAP)))
            }
        }
    }

    pub fn stop_blocking(&self) {
        self.with_seat(|seat| seat.block_with(0));
    }

    pub fn begin_turn(&self, build_began: Nanos) {
        let now = clock::monotonic();
        self.turn_ends.set(now + (20 * (now - build_began)).clamp(SHORTEST_TURN, SECOND));
    }

    /// Whether a connection that has just been returned is to be closed for another worker.
    pub fn must_yield(&self, is_busy: bool) -> bool {
        let now = clock::monotonic();
        self.with_seat(|seat| {
            let pressure = Line::at(seat, now).pressure(1);
            let is_turn_over = pressure.is_anybody_starved && now >= self.turn_ends.get();
            let must_yield = pressure.shortfall > 0 && (!is_busy || pressure.is_above_fair_share || is_turn_over);
            must_yield.then(|| seat.note_yield(now)).is_some()
        })
    }

    /// How many places other workers lack. A pool that is not in use loses nothing by giving all that it has.
    pub fn shortfall(&self, idle: i64, last_use: impl FnOnce() -> Nanos) -> i64 {
        let now = clock::monotonic();
        self.with_seat(|seat| {
            let is_in_use = seat.may_anybody_wait() && now - last_use() < SECOND;
            Line::at(seat, now).pressure(if is_in_use { idle.max(1) } else { MAX_LIMIT }).shortfall
        })
    }
}
