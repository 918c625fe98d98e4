//! Whose parked session is to be closed for a waiter.
//!
//! PHP-FPM serves its workers in turn, so the session that was parked last is the one that will be needed last.

use std::cmp::Reverse;

use super::layout::Field;
use super::{Line, Memory, Seat};
use crate::engine::Nanos;

pub fn note(seat: &Seat<impl Memory>, now: Nanos) {
    seat.record().set(Field::Parked, now);
}

/// The processes of the other records that have idle sessions, the one that parked last first.
pub fn processes(seat: &Seat<impl Memory>) -> Vec<i64> {
    let mut records: Vec<_> = seat.others().filter(|record| record.idle() > 0 && record.held() > 0).collect();
    records.sort_by_cached_key(|record| Reverse(record.get(Field::Parked)));
    records.iter().map(|record| record.get(Field::Process)).collect()
}

/// Each waiter in line, and each further attempt, gets the next one.
pub fn process_to_ask(seat: &Seat<impl Memory>, arrival: Nanos, attempt: usize, now: Nanos) -> Option<i64> {
    let processes = processes(seat);
    Some(processes[(Line::at(seat, now).waiters_ahead(arrival) + attempt).checked_rem(processes.len())?])
}

/// The places that the host holds, if any of them is idle. Those of the dead do not count.
pub fn held_if_any_is_idle(seat: &Seat<impl Memory>) -> Option<i64> {
    seat.reap();
    let mut records = seat.others().chain([seat.record()]);
    records.any(|record| record.idle() > 0 && record.held() > 0).then(|| seat.held_by_all())
}
