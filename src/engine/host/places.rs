//! Taking a place, waiting for one, and knowing when to give one up.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::layout::{Field, Header, Record, header};
use super::{MAX_LIMIT, Memory, Seat};
use crate::engine::{MILLISECOND, Nanos, Places};

/// A waiter that has not looked for this long is stopped or dead, and is passed over.
const FRESH_FOR: Nanos = 300 * MILLISECOND;
/// Asking whether a process lives is a system call.
const REAP_EVERY: Nanos = 100 * MILLISECOND;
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

pub(super) struct Waiter {
    ticket: Nanos,
    wanted: i64,
    held: i64,
    limit: i64,
    is_blocked: bool,
}

/// An earlier release leaves this word as it finds it, so it counts only with the record's generation.
pub(super) fn blocked_with(record: &Record<impl Memory>) -> i64 {
    let word = record.word(Field::Blocked).load(SeqCst);
    if word >> 32 == record.word(Field::Places).load(SeqCst) >> 32 { (word as u32).into() } else { 0 }
}

pub(super) fn waiter(record: &Record<impl Memory>, now: Nanos) -> Option<Waiter> {
    let wanted = Some(record.get(Field::Wanted).min(MAX_LIMIT)).filter(|wanted| *wanted > 0)?;
    // It may have been refreshed since `now` was read.
    let is_fresh = now.abs_diff(record.get(Field::Refreshed)) < FRESH_FOR as u64;
    is_fresh.then(|| Waiter {
        ticket: record.get(Field::Ticket),
        wanted,
        held: record.held(),
        limit: record.get(Field::Limit),
        is_blocked: blocked_with(record) > 0,
    })
}

impl<M: Memory> Seat<M> {
    pub(super) fn others(&self) -> impl Iterator<Item = Record<'_, M>> {
        Record::all(&self.memory).filter(|record| record.index != self.index)
    }

    fn other_waiters(&self, now: Nanos) -> impl Iterator<Item = Waiter> {
        self.others().filter_map(move |record| waiter(&record, now))
    }

    pub(super) fn held_by_all(&self) -> i64 {
        self.held.get() + self.others().map(|record| record.held()).sum::<i64>()
    }

    fn ticket(&self, arrival: Nanos, now: Nanos) -> Nanos {
        // A time soon after the host's start goes first in any release, and keeps these in their order.
        if self.blocked.get() > 0 {
            return arrival >> 10;
        }
        let contenders = || 1 + self.others().filter(|it| it.held() > 0 || waiter(it, now).is_some()).count() as i64;
        let has_fair_share = self.held.get() > 0 && self.held.get() * contenders() >= self.limit();
        arrival.max(self.last_yield.get()) + if has_fair_share { HANDICAP } else { 0 }
    }

    pub(super) fn waiters_ahead(&self, arrival: Nanos, now: Nanos) -> usize {
        let ticket = self.ticket(arrival, now);
        self.other_waiters(now).filter(|other| other.ticket < ticket).count()
    }

    fn free_for(&self, ticket: Nanos, now: Nanos) -> i64 {
        let held = self.held_by_all();
        // Workers may differ on the limit. One that its own keeps waiting holds up nobody.
        let earlier = self.other_waiters(now).filter(|other| other.ticket < ticket && held < other.limit);
        let reserve = if self.blocked.get() > 0 { 0 } else { self.reserve(self.limit(), now) };
        self.limit() - held - reserve - earlier.map(|other| other.wanted).sum::<i64>()
    }

    /// Takes back the places of the dead. True if there were any.
    pub(super) fn reap(&self) -> bool {
        let reap = |record: Record<M>| {
            // A new owner has another generation, so the exchange cannot touch its places.
            let places = record.word(Field::Places).load(SeqCst);
            places as u32 > 0
                && !record.is_alive()
                && record.word(Field::Places).compare_exchange(places, places >> 32 << 32, SeqCst, SeqCst).is_ok()
        };
        self.others().map(reap).filter(|is_reaped| *is_reaped).count() > 0
    }

    fn reap_if_due(&self, now: Nanos) -> bool {
        let is_due = now >= self.next_reaping.get();
        if is_due {
            self.next_reaping.set(now + REAP_EVERY);
        }
        is_due && self.reap()
    }

    /// Says how many places the pool waits for. It must be said again every so often.
    pub fn want(&self, wanted: i64, arrival: Nanos, now: Nanos) {
        let record = self.record();
        if wanted > 0 {
            record.set(Field::Ticket, self.ticket(arrival, now));
            record.set(Field::Refreshed, now);
            record.set(Field::Wanted, wanted);
            header(&self.memory, Header::IsAnybodyWaiting).store(1, SeqCst);
        } else if record.get(Field::Wanted) != 0 {
            record.set(Field::Wanted, 0);
        }
    }

    #[inline(always)]
    pub fn may_anybody_wait(&self) -> bool {
        header(&self.memory, Header::IsAnybodyWaiting).load(Relaxed) != 0
    }

    /// `on_offer` is how many places the pool could give up. A waiter with a lower limit counts only if that
    /// would serve it, because the pool would otherwise only take them again.
    pub fn pressure(&self, on_offer: i64, now: Nanos) -> Pressure {
        if !self.may_anybody_wait() {
            return Pressure::default();
        }
        let mut waiters: Vec<_> = self.other_waiters(now).collect();
        // A waiter that this misses sets it again at its next look.
        if waiters.is_empty() && waiter(&self.record(), now).is_none() {
            header(&self.memory, Header::IsAnybodyWaiting).store(0, SeqCst);
        }
        let held = self.held_by_all();
        waiters.retain(|other| other.limit >= self.limit() || held.saturating_sub(on_offer) < other.limit);
        let Some(limit) = waiters.iter().map(|other| other.limit.min(MAX_LIMIT)).min() else {
            return Pressure::default();
        };
        self.reap_if_due(now);
        let reserve = if waiters.iter().all(|other| other.is_blocked) { 0 } else { self.reserve(limit, now) };
        let free = limit - reserve - self.held_by_all();
        let shortfall = (waiters.iter().map(|other| other.wanted).sum::<i64>() - free).max(0);
        Pressure {
            shortfall,
            is_above_fair_share: shortfall > 0 && waiters.iter().any(|it| it.held + free.max(0) + 1 < self.held.get()),
            is_anybody_starved: waiters.iter().filter(|other| other.held == 0).count() as i64 > free.max(0),
        }
    }

    /// The pool closes a connection for another's sake.
    pub fn note_yield(&self, now: Nanos) {
        self.last_yield.set(now);
    }

    /// The callers that wait in other pools. A stopped pool's wait for a place does not count.
    pub fn others_waiting(&self, now: Nanos) -> i64 {
        let counts = |record: &Record<M>| match record.get(Field::Wanted) {
            0 => record.is_alive(),
            _ => waiter(record, now).is_some(),
        };
        let waiting = self.others().filter(|record| record.get(Field::Waiting) > 0 && counts(record));
        waiting.fold(0, |sum, record| sum.saturating_add(record.get(Field::Waiting)))
    }

    /// The host's limit, for the gates.
    pub fn at(&self, now: Nanos) -> impl Places {
        SeatAt(self, now)
    }
}

struct SeatAt<'a, M>(&'a Seat<M>, Nanos);

impl<M: Memory> Places for SeatAt<'_, M> {
    fn due(&self, arrival: Nanos) -> i64 {
        let Self(seat, now) = *self;
        // A caller that has not waited yet comes last.
        let ticket = if arrival == now && seat.blocked.get() == 0 { Nanos::MAX } else { seat.ticket(arrival, now) };
        match seat.free_for(ticket, now) {
            free if free <= 0 && seat.reap_if_due(now) => seat.free_for(ticket, now),
            free => free,
        }
    }

    /// Publishes the claim, adds up everyone's, and withdraws if that is over the limit. Of two that
    /// claim at once, at least one sees the other.
    fn claim(&self, arrival: Nanos) -> bool {
        let seat = self.0;
        let held = seat.held.get();
        // Both may see the other and withdraw, and then it is worth another try.
        for _ in 0..3 {
            if self.due(arrival) <= 0 {
                break;
            }
            seat.hold(held + 1);
            if seat.held_by_all() <= seat.limit() && seat.is_intact() {
                seat.record().set(Field::Wanted, seat.record().get(Field::Wanted) - 1);
                seat.prolong_reserve(self.1);
                return true;
            }
            seat.hold(held);
        }
        false
    }

    /// Those near the front look often, and nobody who has waited long does.
    fn poll_interval(&self, arrival: Nanos) -> Nanos {
        let Self(seat, now) = *self;
        let ahead = seat.waiters_ahead(arrival, now) as i64;
        let least = if seat.held.get() > 0 && seat.blocked.get() == 0 { 4 * MILLISECOND } else { MILLISECOND / 2 };
        (ahead * MILLISECOND / 4 + ((now - arrival) / 200).min(5 * MILLISECOND)).clamp(least, 20 * MILLISECOND)
    }
}
