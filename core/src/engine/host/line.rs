//! The line for the host's places: taking one, waiting for one, and knowing when to give one up.

use std::sync::atomic::Ordering::SeqCst;

use super::blocked::{prolong_reserve, reserve};
use super::layout::{Field, Header, Record, header};
use super::{MAX_LIMIT, Memory, Seat};
use crate::engine::{MILLISECOND, Nanos, Places};

/// A pool that has its fair share lets those that have not go first, by this much.
const HANDICAP: Nanos = 100 * MILLISECOND;

/// What others' waiting asks of a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pressure {
    /// The places that they wait for, beyond those that are free.
    pub shortfall: i64,
    /// Giving one up would leave the places more evenly spread.
    pub is_above_fair_share: bool,
    /// Some wait with no place at all.
    pub is_anybody_starved: bool,
}

struct Waiter {
    ticket: Nanos,
    wanted: i64,
    held: i64,
    limit: i64,
    is_blocked: bool,
}

/// The line as one seat sees it at one time.
pub struct Line<'a, M> {
    seat: &'a Seat<M>,
    now: Nanos,
}

impl<'a, M: Memory> Line<'a, M> {
    pub fn at(seat: &'a Seat<M>, now: Nanos) -> Self {
        Self { seat, now }
    }

    fn other_waiters(&self) -> impl Iterator<Item = Waiter> {
        self.seat.others().filter(|record| record.waits_for_place(self.now)).map(|record| Waiter {
            ticket: record.get(Field::Ticket),
            wanted: record.get(Field::Wanted).min(MAX_LIMIT),
            held: record.held(),
            limit: record.get(Field::Limit),
            is_blocked: record.blocked_with() > 0,
        })
    }

    pub(super) fn ticket(&self, arrival: Nanos) -> Nanos {
        let Self { seat, now } = *self;
        // A time soon after the host's start goes first in any release, and keeps these in their order.
        if seat.is_blocked() {
            return arrival >> 10;
        }
        let contenders = || 1 + seat.others().filter(|it| it.held() > 0 || it.waits_for_place(now)).count() as i64;
        // What a waiter of reuse holds is a session that it has just parked, and that somebody else is about to take.
        let has_fair_share = seat.held() > 0 && !seat.record().is_peer() && seat.held() * contenders() >= seat.limit();
        arrival.max(seat.last_yield()) + if has_fair_share { HANDICAP } else { 0 }
    }

    pub fn waiters_ahead(&self, arrival: Nanos) -> usize {
        let ticket = self.ticket(arrival);
        self.other_waiters().filter(|other| other.ticket < ticket).count()
    }

    fn free_for(&self, ticket: Nanos) -> i64 {
        let Self { seat, now } = *self;
        let held = seat.held_by_all();
        // Workers may differ on the limit. One that its own keeps waiting holds up nobody.
        let earlier = self.other_waiters().filter(|other| other.ticket < ticket && held < other.limit);
        let reserve = if seat.is_blocked() { 0 } else { reserve(seat.memory(), seat.limit(), now) };
        seat.limit() - held - reserve - earlier.map(|other| other.wanted).sum::<i64>()
    }

    /// Says how many places the pool waits for. It must be said again every so often.
    pub fn want(&self, wanted: i64, arrival: Nanos) {
        let record = self.seat.record();
        if wanted > 0 {
            record.set(Field::Ticket, self.ticket(arrival));
            record.set(Field::Refreshed, self.now);
            record.set(Field::Wanted, wanted);
            header(record.memory, Header::IsAnybodyWaiting).store(1, SeqCst);
        } else if record.get(Field::Wanted) != 0 {
            record.set(Field::Wanted, 0);
        }
    }

    /// `on_offer` is how many places the pool could give up. A waiter with a lower limit counts only if that
    /// would serve it, because the pool would otherwise only take them again.
    pub fn pressure(&self, on_offer: i64) -> Pressure {
        let Self { seat, now } = *self;
        if !seat.may_anybody_wait() {
            return Pressure::default();
        }
        let mut waiters: Vec<_> = self.other_waiters().collect();
        // A waiter that this misses sets it again at its next look.
        if waiters.is_empty() && !seat.record().waits_for_place(now) {
            header(seat.memory(), Header::IsAnybodyWaiting).store(0, SeqCst);
        }
        let held = seat.held_by_all();
        waiters.retain(|other| other.limit >= seat.limit() || held.saturating_sub(on_offer) < other.limit);
        let Some(limit) = waiters.iter().map(|other| other.limit.min(MAX_LIMIT)).min() else {
            return Pressure::default();
        };
        seat.reap_if_due(now);
        let reserve = if waiters.iter().all(|other| other.is_blocked) { 0 } else { reserve(seat.memory(), limit, now) };
        let free = limit - reserve - seat.held_by_all();
        let shortfall = (waiters.iter().map(|other| other.wanted).sum::<i64>() - free).max(0);
        Pressure {
            shortfall,
            is_above_fair_share: shortfall > 0 && waiters.iter().any(|it| it.held + free.max(0) + 1 < seat.held()),
            is_anybody_starved: waiters.iter().filter(|other| other.held == 0).count() as i64 > free.max(0),
        }
    }

    /// The callers that wait in other pools. A stopped pool's wait for a place does not count.
    pub fn others_waiting(&self) -> i64 {
        let counts = |record: &Record<M>| match record.get(Field::Wanted) {
            0 => record.is_alive(),
            _ => record.waits_for_place(self.now),
        };
        let waiting = self.seat.others().filter(|record| record.get(Field::Waiting) > 0 && counts(record));
        waiting.fold(0, |sum, record| sum.saturating_add(record.get(Field::Waiting)))
    }
}

impl<M: Memory> Places for Line<'_, M> {
    fn due(&self, arrival: Nanos) -> i64 {
        // A caller that has not waited yet comes last.
        let ticket = if arrival == self.now && !self.seat.is_blocked() { Nanos::MAX } else { self.ticket(arrival) };
        match self.free_for(ticket) {
            free if free <= 0 && self.seat.reap_if_due(self.now) => self.free_for(ticket),
            free => free,
        }
    }

    /// Publishes the claim, adds up everyone's, and withdraws if that is over the limit. Of two that
    /// claim at once, at least one sees the other.
    fn claim(&self, arrival: Nanos) -> bool {
        let (seat, held) = (self.seat, self.seat.held());
        // Both may see the other and withdraw, and then it is worth another try.
        for _ in 0..3 {
            if self.due(arrival) <= 0 {
                break;
            }
            seat.hold(held + 1);
            if seat.held_by_all() <= seat.limit() && seat.is_intact() {
                seat.record().set(Field::Wanted, seat.record().get(Field::Wanted) - 1);
                prolong_reserve(seat, self.now);
                return true;
            }
            seat.hold(held);
        }
        false
    }

    /// Those near the front look often, and nobody who has waited long does.
    fn poll_interval(&self, arrival: Nanos) -> Nanos {
        let (ahead, waited) = (self.waiters_ahead(arrival) as i64, self.now - arrival);
        let least = if self.seat.held() > 0 && !self.seat.is_blocked() { 4 * MILLISECOND } else { MILLISECOND / 2 };
        (ahead * MILLISECOND / 4 + (waited / 200).min(5 * MILLISECOND)).clamp(least, 20 * MILLISECOND)
    }
}
