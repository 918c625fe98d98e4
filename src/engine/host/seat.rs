//! One pool's use of its record.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::layout::{Field, Header, Record, as_count, breaker, has_format, header, last_word_of, locks_of};
use super::{MAX_RECORDS, Memory};
use crate::engine::{Breaker, Counters, Nanos};

const GAUGES: [Field; 10] = {
    use Field::*;
    [Wanted, Limit, Use, Total, Waiting, MaxSize, MinSize, Blocked, Probe, Parked]
};

#[derive(Debug, PartialEq, Eq)]
pub enum NoRecord {
    AllTaken,
    NoRoom,
}

/// Finds a record that is new or whose process has died, and keeps it for this process. Those before
/// `start` are tried last.
pub fn occupy(memory: &impl Memory, start: usize) -> Result<usize, NoRecord> {
    let used = header(memory, Header::RecordsUsed).load(SeqCst);
    for index in (start..MAX_RECORDS).chain(0..start.min(MAX_RECORDS)) {
        // Touching a page that has no room would cut every pool of this process off from the file.
        if index as u64 >= used && !memory.make_room_for(last_word_of(index)) {
            return Err(NoRecord::NoRoom);
        }
        let [owned, alive] = locks_of(index);
        if memory.try_lock(owned) {
            wipe(memory, index);
            if memory.try_lock(alive) {
                return Ok(index);
            }
        }
    }
    Err(NoRecord::AllTaken)
}

/// For a record that this process has occupied and no pool uses. Nobody else may clear it, whatever has
/// been written over it.
pub fn wipe(memory: &impl Memory, index: usize) {
    clear(&Record { memory, index });
}

/// Whether the record has a limit, and places for more than its idle connections.
pub fn uses_places(memory: &impl Memory, index: usize) -> bool {
    let record = Record { memory, index };
    record.get(Field::Limit) > 0 && record.held() > record.idle()
}

/// Everything but the counters, which a new owner counts on from.
fn clear(record: &Record<impl Memory>) {
    let places = record.word(Field::Places);
    places.store((places.load(SeqCst) >> 32).wrapping_add(1) << 32, SeqCst);
    GAUGES.into_iter().chain([Field::Process]).for_each(|field| record.set(field, 0));
}

/// What a pool has.
#[derive(Clone, Copy, Default)]
pub struct Holdings {
    /// Each of these needs a place.
    pub slots: i64,
    pub total: i64,
    pub idle: i64,
    pub borrowed: i64,
}

#[derive(Clone)]
pub struct Seat<M> {
    pub memory: M,
    pub(super) index: usize,
    process: i64,
    pub(super) generation: u64,
    pub(super) held: Cell<i64>,
    pub(super) limit: Cell<i64>,
    /// The places that the process holds while this pool blocks it.
    pub(super) blocked: Cell<i64>,
    /// After it has given up a place, it goes to the back of the line.
    pub(super) last_yield: Cell<Nanos>,
    pub(super) next_reaping: Cell<Nanos>,
    /// The pool's counters as the record has them.
    counted: Cell<Counters>,
    /// What the record's count of borrows is ahead of the pool's.
    borrows_before: u64,
}

impl<M: Memory> Seat<M> {
    /// `index` is a record that this process has occupied. What the pool has counted so far is left out.
    pub fn begin(memory: M, index: usize, process: i64, counters: &Counters) -> Self {
        let record = Record { memory: &memory, index };
        // In this order, so that nobody is led to a page for which the file system has no room.
        clear(&record);
        header(&memory, Header::RecordsUsed).fetch_max(index as u64 + 1, SeqCst);
        record.set(Field::Process, process);
        let generation = record.word(Field::Places).load(SeqCst) >> 32;
        let borrows_before = (record.get(Field::Borrows) as u64).wrapping_sub(counters.borrows as u64);
        let (held, limit, blocked, last_yield, next_reaping) = Default::default();
        Self {
            memory,
            index,
            process,
            generation,
            held,
            limit,
            blocked,
            last_yield,
            next_reaping,
            counted: Cell::new(*counters),
            borrows_before,
        }
    }

    /// Gives back whatever the record holds. False if it is overwritten, or another process's by now.
    pub fn end(memory: &M, index: usize, process: i64) -> bool {
        let record = Record { memory, index };
        (record.get(Field::Process) == process).then(|| clear(&record)).is_some()
    }

    pub fn index(&self) -> usize {
        self.index
    }

    pub(super) fn record(&self) -> Record<'_, M> {
        Record { memory: &self.memory, index: self.index }
    }

    /// False once the file has been wiped or overwritten.
    pub fn is_intact(&self) -> bool {
        let record = self.record();
        has_format(&self.memory)
            && record.get(Field::Process) == self.process
            && record.word(Field::Places).load(SeqCst) >> 32 == self.generation
            && header(&self.memory, Header::RecordsUsed).load(SeqCst) > self.index as u64
    }

    /// The host's breaker. A probe whose process has died is given back first.
    pub fn breaker(&self, now: Nanos) -> Breaker<'_> {
        let (breaker, last_probe) = (breaker(&self.memory), header(&self.memory, Header::Probe));
        let note = last_probe.load(SeqCst);
        let is_prober = |record: Record<M>| record.word(Field::Probe).load(SeqCst) == note && record.is_alive();
        if let Some(probe) = breaker.noted_probe(note).filter(|_| !Record::all(&self.memory).any(is_prober)) {
            breaker.return_probe(probe, now);
        }
        Breaker { probe_notes: Some([self.record().word(Field::Probe), last_probe]), ..breaker }
    }

    pub fn publish_options(&self, limit: i64, max_size: i64, min_size: i64) {
        if self.limit.replace(limit) != limit {
            header(&self.memory, Header::LastLimit).store(limit.max(0) as u64, Relaxed);
        }
        for (field, value) in [(Field::Limit, limit), (Field::MaxSize, max_size), (Field::MinSize, min_size)] {
            self.record().word(field).store(value.max(0) as u64, Relaxed);
        }
    }

    pub fn limit(&self) -> i64 {
        self.limit.get()
    }

    pub fn held(&self) -> i64 {
        self.held.get()
    }

    /// This is also how a place is given back.
    pub fn publish_holdings(&self, holdings: Holdings) {
        if self.record().held() != holdings.slots || self.held.get() != holdings.slots {
            self.hold(holdings.slots);
        }
        self.record().word(Field::Total).store(holdings.total.max(0) as u64, Relaxed);
        self.publish_use(holdings.idle, holdings.borrowed);
    }

    /// For a copy of the seat, whose pool has not heard yet that an idle connection is closed.
    pub fn give_up_idle(&self) {
        let (record, borrowed) = (self.record(), self.record().word(Field::Use).load(Relaxed) as u32);
        let [slots, total, idle] = [self.held(), record.get(Field::Total), record.idle()].map(|it| (it - 1).max(0));
        self.publish_holdings(Holdings { slots, total, idle, borrowed: borrowed.into() });
    }

    pub(super) fn hold(&self, places: i64) {
        self.held.set(places);
        self.record().word(Field::Places).store(self.generation << 32 | u64::from(places as u32), SeqCst);
    }

    #[inline(always)]
    pub fn publish_use(&self, idle: i64, borrowed: i64) {
        self.record().word(Field::Use).store((idle as u64) << 32 | borrowed as u64, Relaxed);
    }

    #[inline(always)]
    pub fn publish_borrows(&self, borrows: i64) {
        self.record().word(Field::Borrows).store(self.borrows_before.wrapping_add(borrows as u64), Relaxed);
    }

    pub fn publish_waiting(&self, waiting: i64) {
        self.record().word(Field::Waiting).store(waiting as u64, Relaxed);
    }

    pub fn publish_counters(&self, counters: &Counters) {
        self.publish_borrows(counters.borrows);
        let mut now = Counters { borrows: 0, ..*counters };
        let mut before = Counters { borrows: 0, ..self.counted.get() };
        if now == before {
            return;
        }
        self.counted.set(now);
        let record = self.record();
        let raise = |word: &AtomicU64, by: i64| {
            word.store(as_count(word.load(Relaxed)).saturating_add(by.max(0)) as u64, Relaxed);
        };
        raise(record.word(Field::WaitNanoseconds), ((now.wait_seconds - before.wait_seconds) * 1e9) as i64);
        raise(record.word(Field::ConnectNanoseconds), ((now.connect_seconds - before.connect_seconds) * 1e9) as i64);
        for ((number, now), (_, before)) in now.counts_mut().zip(before.counts_mut()) {
            if now != before {
                raise(record.counter(number), *now - *before);
            }
        }
    }
}
