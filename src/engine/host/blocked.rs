//! Workers that block for a place while they hold one, as a request with two connections does.
//!
//! They go before all others. If they come to hold every place, the last to ask is refused, and for a
//! while the host keeps room for them.

use std::sync::atomic::Ordering::SeqCst;

use super::layout::{Field, Header, Record, as_count, header};
use super::places::{blocked_with, waiter};
use super::{Memory, Seat};
use crate::engine::{Nanos, SECOND};

/// From the last time that such a worker has got a place.
const RESERVE_LASTS: Nanos = 60 * SECOND;

impl<M: Memory> Seat<M> {
    /// Says how many places the process holds, in all its pools, while this one blocks it. True if that is news.
    pub fn block_with(&self, places: i64) -> bool {
        let is_news = self.blocked.replace(places) != places;
        if is_news {
            self.record().word(Field::Blocked).store(self.generation << 32 | u64::from(places as u32), SeqCst);
        }
        is_news
    }

    /// The places that only such workers may take.
    pub(super) fn reserve(&self, limit: i64, now: Nanos) -> i64 {
        let ends = as_count(header(&self.memory, Header::ReserveEnds).load(SeqCst));
        // Only a damaged file has a later time.
        let lasts = (now..=now.saturating_add(RESERVE_LASTS + SECOND)).contains(&ends);
        if lasts { as_count(header(&self.memory, Header::Reserve).load(SeqCst)).min(limit - 1).max(0) } else { 0 }
    }

    pub(super) fn prolong_reserve(&self, now: Nanos) {
        if self.blocked.get() > 0 && self.reserve(self.limit(), now) > 0 {
            header(&self.memory, Header::ReserveEnds).store((now + RESERVE_LASTS) as u64, SeqCst);
        }
    }

    /// Whether this pool's waiter is the last of those that hold all the places between them. The host then
    /// begins to keep room, if that would have helped.
    pub fn completes_deadlock(&self, now: Nanos) -> bool {
        if self.blocked.get() == 0 {
            return false;
        }
        let blocked: Vec<_> =
            Record::all(&self.memory).filter(|it| blocked_with(it) > 0 && waiter(it, now).is_some()).collect();
        // What a record says may be out of date, and a process may have given places up since.
        let held_by_process_of = |record: &Record<M>| {
            let is_same = |other: &Record<M>| other.get(Field::Process) == record.get(Field::Process);
            Record::all(&self.memory).filter(is_same).map(|other| other.held()).sum::<i64>().min(blocked_with(record))
        };
        let held = self.held_by_all();
        let is_stuck = blocked.iter().all(|record| held >= record.get(Field::Limit))
            && blocked.iter().map(blocked_with).sum::<i64>() >= held
            && blocked.iter().map(held_by_process_of).sum::<i64>() >= held;
        let last = blocked.iter().max_by_key(|record| (record.get(Field::Ticket), record.index));
        if !is_stuck || last.is_none_or(|last| last.index != self.index) {
            return false;
        }
        if blocked.len() > 1 {
            let needed =
                blocked.iter().map(blocked_with).max().unwrap_or_default().max(self.reserve(self.limit(), now));
            header(&self.memory, Header::Reserve).store(needed as u64, SeqCst);
            header(&self.memory, Header::ReserveEnds).store((now + RESERVE_LASTS) as u64, SeqCst);
        }
        true
    }
}
