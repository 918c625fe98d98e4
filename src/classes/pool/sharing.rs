//! `hostWide` and `hostMaxSize`: what a pool tells its host, and when it gives up a place.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::Pool;
use super::state::Details;
use crate::classes::connection::Connection;
use crate::classes::host::{self, Member};
use crate::classes::options::{HOST_MAX_SIZE, HOST_WIDE, MAX_SIZE, MIN_SIZE, Options};
use crate::classes::stack::Stack;
use crate::engine::host::{MAX_LIMIT, Pressure, Stock, locks_of};
use crate::engine::{Demand, Gates, Key, Ledger, MILLISECOND, Nanos, Phase, Reason, SECOND};
use crate::exceptions::for_all_until_cancelled;
use crate::os::clock;
use crate::zend::declare::VALUE_ERROR;
use crate::zend::{ObjectId, Outcome, request};

/// With more busy pools than places, each keeps its place this long, or for twenty times its build.
const SHORTEST_TURN: Nanos = 100 * MILLISECOND;

#[derive(Default)]
pub struct State {
    pub member: RefCell<Option<Box<Member>>>,
    pub is_on: Cell<bool>,
    /// Until then the warm path need not wonder whether the file is still there.
    trusted_until: Cell<Nanos>,
    turn_ends: Cell<Nanos>,
    /// When the first of the callers arrived for whom it last wanted places.
    wanting_since: Cell<Option<Nanos>>,
}

impl State {
    /// After every transition.
    #[inline(never)]
    pub fn publish(&self, ledger: &Ledger<Details>) {
        if let Some(seat) = self.member.borrow().as_ref().and_then(|member| member.own_seat()) {
            let (slots, idle, borrowed) = (ledger.slot_count(), ledger.count(Phase::Idle), ledger.borrowed());
            seat.publish_stock(Stock { slots, total: slots - ledger.count(Phase::Reserved), idle, borrowed });
            seat.publish_counters(ledger.counters());
        }
    }

    #[inline(always)]
    pub fn is_trusted(&self, now: Nanos) -> bool {
        now < self.trusted_until.get()
    }

    /// Whether a returned connection can stay without a look at who waits.
    #[inline(always)]
    pub fn may_keep(&self, is_single: bool) -> bool {
        matches!(self.member.try_borrow_mut().as_deref(), Ok(Some(member))
            if member.trouble.is_none() && (is_single || !member.seat.may_anybody_wait()))
    }

    #[inline(always)]
    pub fn publish_warm(&self, ledger: &Ledger<Details>, is_borrow: bool) {
        if self.is_on.get()
            && let Ok(Some(member)) = self.member.try_borrow_mut().as_deref()
        {
            member.seat.publish_use(ledger.count(Phase::Idle), ledger.borrowed());
            if is_borrow {
                member.seat.publish_borrows(ledger.counters().borrows);
            }
        }
    }

    pub fn outlive(self, pool: ObjectId, ledger: &Ledger<Details>) {
        if !self.is_on.get() {
            return;
        }
        request::delist(pool);
        self.publish(ledger);
        let alive = ledger.slots().map(|(_, slot)| slot.details.connection).filter(|id| *id != ObjectId::default());
        self.member.into_inner().into_iter().for_each(|member| member.outlive(alive.clone().collect()));
    }
}

impl Pool {
    pub(super) fn join_host(&self, options: &Options) -> Outcome {
        if !(options.flag(&HOST_WIDE)? || options.int(&HOST_MAX_SIZE)? > 0) || self.is_host_wide() {
            return Ok(());
        }
        let name = options.name()?;
        if name.as_bytes().is_empty() {
            return Err(VALUE_ERROR.throw(
                "Pool option name must not be empty with hostWide or hostMaxSize: pools of one name act as one",
            ));
        }
        let member = Member::join(name.as_bytes()).map_err(|trouble| host::throw(&trouble))?;
        let sharing = &self.data().sharing;
        sharing.member.replace(Some(Box::new(member)));
        sharing.is_on.set(true);
        request::enlist(self.id());
        self.keep_up().map(drop)
    }

    pub(super) fn is_host_wide(&self) -> bool {
        self.data().sharing.is_on.get()
    }

    /// The default unless the pool has a seat. `ask` must neither call PHP nor drop a value.
    fn ask_seat<R: Default>(&self, ask: impl FnOnce(&host::HostSeat) -> R) -> R {
        self.data().sharing.member.borrow().as_ref().and_then(|member| member.own_seat()).map(ask).unwrap_or_default()
    }

    /// Makes sure of the shared file, and tells it the live options. Returns the host's limit.
    #[inline]
    pub(super) fn keep_up(&self) -> Outcome<i64> {
        if self.is_host_wide() { self.keep_up_with_host() } else { Ok(0) }
    }

    #[inline(never)]
    fn keep_up_with_host(&self) -> Outcome<i64> {
        let options = self.options()?;
        let (limit, max_size, min_size) =
            (options.int(&HOST_MAX_SIZE)?.min(MAX_LIMIT), options.int(&MAX_SIZE)?, options.int(&MIN_SIZE)?);
        let is_unwatched = self.holds_places()
            && self.stored_stack().is_some_and(|it| it.with_queue().is_some_and(|it| !it.is_watching()));
        self.change(|ledger| {
            let mut member = self.data().sharing.member.borrow_mut();
            let Some(member) = member.as_mut() else { return };
            let trusted_until = member.keep_up(ledger.counters());
            member.own_seat().into_iter().for_each(|seat| seat.publish_options(limit, max_size, min_size));
            // The general path is what starts the watch.
            self.data().sharing.trusted_until.set(if is_unwatched { 0 } else { trusted_until });
        });
        Ok(limit)
    }

    pub(super) fn notice_change_of_user(&self) {
        self.data().sharing.member.borrow_mut().iter_mut().for_each(|member| member.notice_change_of_user());
    }

    /// Whether places that the pool took now might never be given to those who wait for them.
    pub(super) fn could_keep_places_for_good(&self) -> Outcome<bool> {
        Ok(self.keep_up()? > 0 && self.stack()?.with_queue().map_or(Ok(false), |queue| queue.may_never_watch())?)
    }

    /// Process ids with their places, the most places first.
    pub(super) fn holders_of_places(&self) -> Vec<(i64, i64)> {
        let mut holders = BTreeMap::<i64, i64>::new();
        self.ask_seat(|seat| {
            for (record, places) in seat.holders() {
                let process = seat.memory.locks.owner_of(locks_of(record)[1]);
                process.into_iter().for_each(|process| *holders.entry(process).or_default() += places);
            }
        });
        let mut holders: Vec<_> = holders.into_iter().collect();
        holders.sort_by_key(|(_, places)| -places);
        holders
    }

    /// For a caller that is about to block the process. True if the host has yet to hear what it holds.
    pub(super) fn block_with_own_places(&self) -> bool {
        let file = self.ask_seat(|seat| Some(seat.memory.identity));
        let held = |pool: Self| pool.ask_seat(|seat| if Some(seat.memory.identity) == file { seat.held() } else { 0 });
        let places = Self::host_wide_pools().map(held).sum();
        self.ask_seat(|seat| seat.limit() > 0 && seat.block_with(places))
    }

    pub(super) fn stop_blocking(&self) {
        self.ask_seat(|seat| seat.block_with(0));
    }

    pub(super) fn completes_deadlock_on_host(&self) -> bool {
        self.ask_seat(|seat| seat.completes_deadlock(clock::monotonic()))
    }

    fn host_wide_pools() -> impl Iterator<Item = Self> {
        request::enlisted().into_iter().filter_map(|id| id.object()?.into_native())
    }

    pub(super) fn refuse_if_host_is_in_trouble(&self) -> Outcome {
        let trouble = self.data().sharing.member.borrow().as_ref().and_then(|member| member.trouble.clone());
        trouble.map_or(Ok(()), |trouble| Err(host::throw(&trouble)))
    }

    /// Tells the host who waits here, and for how many places.
    pub(super) fn publish_waiters(&self, stack: &Stack, demand: &Demand, ledger: &Ledger<Details>, gates: &Gates) {
        let (sleepers, queue) = (self.data().sleepers.borrow(), stack.with_queue());
        let (waiting, granted) = queue.map_or((0, 0), |queue| (queue.waiting(), queue.granted()));
        let waiting = waiting + sleepers.len() as i64;
        let first = sleepers.iter().copied().chain(queue.and_then(|queue| queue.first_arrival())).min();
        // A waiter that has been woken has not taken its place yet, and keeps its ticket until then.
        let since = &self.data().sharing.wanting_since;
        since.set(since.get().filter(|_| granted > 0).or(first));
        self.ask_seat(|seat| {
            let wanted = if seat.limit() > 0 { ledger.places_wanted(demand, gates, waiting + granted) } else { 0 };
            seat.publish_waiting(waiting + self.poppers());
            seat.want(wanted, since.get().unwrap_or(gates.now), gates.now);
        });
    }

    /// For `maxWait`, which counts the whole host if the limit does.
    pub(super) fn waiting_elsewhere(&self) -> i64 {
        self.ask_seat(|seat| if seat.limit() > 0 { seat.others_waiting(clock::monotonic()) } else { 0 })
    }

    pub(super) fn holds_places(&self) -> bool {
        self.ask_seat(|seat| seat.limit() > 0 && seat.held() > 0)
    }

    /// Has the event loop look after other workers' waits while the pool holds places.
    pub(super) fn watch_host(&self) -> Outcome {
        if !self.is_host_wide() || !self.holds_places() {
            return Ok(());
        }
        self.stack()?.with_queue().map_or(Ok(()), |queue| queue.start_watch())?;
        self.keep_up().map(drop)
    }

    pub(super) fn begin_turn(&self, build_began: Nanos) {
        let now = clock::monotonic();
        self.data().sharing.turn_ends.set(now + (20 * (now - build_began)).clamp(SHORTEST_TURN, SECOND));
    }

    fn pressure(&self, spare: i64) -> Pressure {
        self.ask_seat(|seat| seat.pressure(spare, clock::monotonic()))
    }

    /// Whether a connection that a borrower returns is to be closed for another worker.
    pub(super) fn must_yield(&self, stack: &Stack) -> Outcome<bool> {
        // Code on a SingleStack counts on its session.
        if stack.is_single() {
            return Ok(false);
        }
        self.keep_up()?;
        let (pressure, now) = (self.pressure(1), clock::monotonic());
        // Where the event loop watches, a connection may stay idle for a moment.
        let is_busy = self.may_have_waiters() || stack.with_queue().is_some_and(|queue| queue.is_watching());
        let is_turn_over = pressure.is_anybody_starved && now >= self.data().sharing.turn_ends.get();
        let must_yield = pressure.shortfall > 0 && (!is_busy || pressure.is_above_fair_share || is_turn_over);
        if must_yield {
            self.ask_seat(|seat| seat.note_yield(now));
        }
        Ok(must_yield)
    }

    /// Closes idle connections while others wait for their places.
    pub(super) fn yield_idle(&self) -> Outcome {
        if !self.is_host_wide() {
            return Ok(());
        }
        self.keep_up()?;
        self.take_back_unheld_and_serve()?;
        // A pool that is not in use loses nothing by giving all that it has, whatever others do.
        let now = clock::monotonic();
        let (is_in_use, idle) = self.ledger(|ledger| {
            let is_in_use = || ledger.slots().any(|(_, slot)| now - slot.details.since < SECOND);
            (self.ask_seat(|seat| seat.may_anybody_wait()) && is_in_use(), ledger.count(Phase::Idle))
        });
        let shortfall = self.pressure(if is_in_use { idle.max(1) } else { MAX_LIMIT }).shortfall;
        if shortfall == 0 {
            return Ok(());
        }
        if self.ledger(|ledger| ledger.count(Phase::Idle)) < shortfall {
            self.end_overdue_hold()?;
        }
        let promised = self.stack()?.with_queue().map_or(0, |queue| queue.granted());
        let is_spare = |key: &Key| {
            self.phase(*key) == Some(Phase::Idle) && self.ledger(|it| it.count(Phase::Idle) - it.permits()) > promised
        };
        let spare = self.keys().into_iter().filter(is_spare).take(shortfall as usize);
        let with_connection = |key| Some((self.connection_at(key)?, key));
        self.with_one_sweep(|| {
            for_all_until_cancelled(spare.filter_map(with_connection), |(connection, key): (Connection, Key)| {
                self.evict_and_log(&connection, key, Reason::Yielded)
            })
        })
    }

    /// While this caller blocks the process, the request's other pools would never get to.
    pub(super) fn have_others_yield(&self) -> Outcome {
        let others = Self::host_wide_pools().filter(Self::holds_places);
        let can_yield =
            |other: &Self| **other != **self && other.stored_stack().is_some_and(|stack| !stack.is_single());
        others.filter(can_yield).try_for_each(|other| other.notice_fork().and_then(|()| other.yield_idle()))
    }
}
