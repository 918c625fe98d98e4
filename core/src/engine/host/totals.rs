//! The sum over a host.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

use super::Memory;
use super::layout::{Field, Header, Record, as_count, breaker, header};
use crate::engine::Reading;

/// Counters come from every record, and gauges from those of living pools.
pub fn totals(memory: &impl Memory) -> Reading {
    let (mut sum, mut processes, mut limit) = (Reading::default(), BTreeSet::new(), 0);
    for record in Record::all(memory) {
        let mut one = Reading::default();
        one.counters.wait_seconds = record.get(Field::WaitNanoseconds) as f64 * 1e-9;
        one.counters.connect_seconds = record.get(Field::ConnectNanoseconds) as f64 * 1e-9;
        one.counters.counts_mut().for_each(|(number, count)| *count = as_count(record.counter(number).load(SeqCst)));
        if record.get(Field::Process) != 0 && record.is_alive() {
            processes.insert(record.get(Field::Process));
            limit = limit.max(record.get(Field::Limit));
            let in_use = record.word(Field::Use).load(SeqCst);
            (one.idle, one.borrowed) = ((in_use >> 32) as i64, (in_use as u32).into());
            one.total = record.get(Field::Total).max(one.idle + one.borrowed);
            one.busy = one.total - one.idle - one.borrowed;
            (one.max_size, one.min_size) = (record.get(Field::MaxSize), record.get(Field::MinSize));
            one.waiting = record.get(Field::Waiting);
        }
        sum.add(&one);
    }
    // Between two requests there may be no pool to say what the limit is.
    let limit = if processes.is_empty() { as_count(header(memory, Header::LastLimit).load(SeqCst)) } else { limit };
    Reading {
        max_size: if limit > 0 { limit } else { sum.max_size },
        workers: processes.len() as i64,
        is_breaker_open: breaker(memory).is_open(),
        ..sum
    }
}

/// The records that hold places, and how many.
pub fn places_by_record(memory: &impl Memory) -> impl Iterator<Item = (usize, i64)> {
    Record::all(memory).map(|record| (record.index, record.held())).filter(|(_, held)| *held > 0)
}
