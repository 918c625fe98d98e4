//! Whose parked session is to be closed for a waiter.
//!
//! PHP-FPM serves its workers in turn, so the session that was parked last is the one that will be needed last.

use std::cmp::Reverse;

use super::layout::Field;
use super::{Memory, Seat};
use crate::engine::Nanos;

impl<M: Memory> Seat<M> {
    pub fn note_parked(&self, now: Nanos) {
        self.record().set(Field::Parked, now);
    }

    /// The processes of the other records that have idle sessions, the one that parked last first.
    pub fn processes_with_idle(&self) -> Vec<i64> {
        let mut records: Vec<_> = self.others().filter(|record| record.idle() > 0 && record.held() > 0).collect();
        records.sort_by_cached_key(|record| Reverse(record.get(Field::Parked)));
        records.iter().map(|record| record.get(Field::Process)).collect()
    }

    /// Each waiter in line, and each further attempt, gets the next one.
    pub fn process_to_ask(&self, arrival: Nanos, attempt: usize, now: Nanos) -> Option<i64> {
        let processes = self.processes_with_idle();
        Some(processes[(self.waiters_ahead(arrival, now) + attempt).checked_rem(processes.len())?])
    }

    /// The places that the host holds, if any of them is idle. Those of the dead do not count.
    pub fn held_if_any_is_idle(&self) -> Option<i64> {
        self.reap();
        let mut records = self.others().chain([self.record()]);
        records.any(|record| record.idle() > 0 && record.held() > 0).then(|| self.held_by_all())
    }
}
