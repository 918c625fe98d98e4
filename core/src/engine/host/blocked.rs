//! Workers that block for a place while they hold one, as a request with two connections does.
//!
//! They go before all others. If they come to hold every place, the last to ask is refused, and for a
//! while the host keeps room for them.

use std::sync::atomic::Ordering::SeqCst;

use super::layout::{Field, Header, Record, as_count, header};
use super::{Memory, Seat};
use crate::engine::{Nanos, SECOND};

/// From the last time that such a worker has got a place.
const RESERVE_LASTS: Nanos = 60 * SECOND;

/// The places that only such workers may take.
pub(super) fn reserve(memory: &impl Memory, limit: i64, now: Nanos) -> i64 {
    let ends = as_count(header(memory, Header::ReserveEnds).load(SeqCst));
    // Only a damaged file has a later time.
    let lasts = (now..=now.saturating_add(RESERVE_LASTS + SECOND)).contains(&ends);
    if lasts { as_count(header(memory, Header::Reserve).load(SeqCst)).min(limit - 1).max(0) } else { 0 }
}

/// For a seat that has just got a place.
pub(super) fn prolong_reserve(seat: &Seat<impl Memory>, now: Nanos) {
    if seat.is_blocked() && reserve(seat.memory(), seat.limit(), now) > 0 {
        header(seat.memory(), Header::ReserveEnds).store((now + RESERVE_LASTS) as u64, SeqCst);
    }
}

/// Whether this pool's waiter is the last of those that hold all the places between them. The host then
/// begins to keep room, if that would have helped.
pub fn completes_deadlock<M: Memory>(seat: &Seat<M>, now: Nanos) -> bool {
    if !seat.is_blocked() {
        return false;
    }
    let memory = seat.memory();
    let blocked: Vec<_> = Record::all(memory).filter(|it| it.blocked_with() > 0 && it.waits_for_place(now)).collect();
    // What a record says may be out of date, and a process may have given places up since.
    let held_by_process_of = |record: &Record<M>| {
        let is_same = |other: &Record<M>| other.get(Field::Process) == record.get(Field::Process);
        Record::all(memory).filter(is_same).map(|other| other.held()).sum::<i64>().min(record.blocked_with())
    };
    let held = seat.held_by_all();
    let is_stuck = blocked.iter().all(|record| held >= record.get(Field::Limit))
        && blocked.iter().map(Record::blocked_with).sum::<i64>() >= held
        && blocked.iter().map(held_by_process_of).sum::<i64>() >= held;
    let last = blocked.iter().max_by_key(|record| (record.get(Field::Ticket), record.index));
    if !is_stuck || last.is_none_or(|last| last.index != seat.index()) {
        return false;
    }
    if blocked.len() > 1 {
        let needed = blocked.iter().map(Record::blocked_with).fold(reserve(memory, seat.limit(), now), i64::max);
        header(memory, Header::Reserve).store(needed as u64, SeqCst);
        header(memory, Header::ReserveEnds).store((now + RESERVE_LASTS) as u64, SeqCst);
    }
    true
}
