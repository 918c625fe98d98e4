//! One pool's use of its record.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Memory;
use super::layout::{Field, Header, MAX_LIMIT, RECORD_WORDS, Record, as_count, breaker, has_format, header};
use super::records::wipe;
use crate::engine::{Breaker, Counters, MILLISECOND, Nanos};

/// Asking whether a process lives is a system call.
const REAP_EVERY: Nanos = 100 * MILLISECOND;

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
    memory: M,
    index: usize,
    process: i64,
    generation: u64,
    held: Cell<i64>,
    limit: Cell<i64>,
    /// The places that the process holds while this pool blocks it.
    blocked: Cell<i64>,
    /// After it has given up a place, it goes to the back of the line.
    last_yield: Cell<Nanos>,
    next_reaping: Cell<Nanos>,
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
        wipe(&memory, index);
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

    pub fn memory(&self) -> &M {
        &self.memory
    }

    pub fn index(&self) -> usize {
        self.index
    }

    pub(super) fn record(&self) -> Record<'_, M> {
        Record { memory: &self.memory, index: self.index }
    }

    pub(super) fn others(&self) -> impl Iterator<Item = Record<'_, M>> {
        Record::all(&self.memory).filter(|record| record.index != self.index)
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

    /// A sum can miss a place that moves from a later record to an earlier one, so it counts only if none has moved.
    pub(super) fn held_by_all(&self) -> i64 {
        let moves = header(&self.memory, Header::Moves);
        let try_sum = |_| {
            let before = moves.load(SeqCst);
            let sum = self.held.get() + self.others().map(|record| record.held()).sum::<i64>();
            (moves.load(SeqCst) == before).then_some(sum)
        };
        (0..100).find_map(try_sum).unwrap_or(MAX_LIMIT + 1)
    }

    /// Takes back the places of the dead. True if there were any.
    pub(super) fn reap(&self) -> bool {
        self.others().filter(Record::reap_if_dead).count() > 0
    }

    pub(super) fn reap_if_due(&self, now: Nanos) -> bool {
        let is_due = now >= self.next_reaping.get();
        if is_due {
            self.next_reaping.set(now + REAP_EVERY);
        }
        is_due && self.reap()
    }

    #[inline(always)]
    pub fn may_anybody_wait(&self) -> bool {
        header(&self.memory, Header::IsAnybodyWaiting).load(Relaxed) != 0
    }

    /// The pool closes a connection for another's sake.
    pub fn note_yield(&self, now: Nanos) {
        self.last_yield.set(now);
    }

    pub(super) fn last_yield(&self) -> Nanos {
        self.last_yield.get()
    }

    /// Says how many places the process holds, in all its pools, while this one blocks it. True if that is news.
    pub fn block_with(&self, places: i64) -> bool {
        let is_news = self.blocked.replace(places) != places;
        if is_news {
            self.record().word(Field::Blocked).store(self.generation << 32 | u64::from(places as u32), SeqCst);
        }
        is_news
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.blocked.get() > 0
    }

    /// This is also how a place is given back.
    pub fn publish_holdings(&self, holdings: Holdings) {
        if self.record().held() != holdings.slots || self.held.get() != holdings.slots {
            self.hold(holdings.slots);
        }
        self.record().word(Field::Total).store(holdings.total.max(0) as u64, Relaxed);
        self.publish_use(holdings.idle, holdings.borrowed);
    }

    /// For a copy of the seat, whose pool has not heard yet that a connection is closed.
    pub fn give_up_place(&self, was_idle: bool) {
        let (record, borrowed) = (self.record(), self.record().word(Field::Use).load(Relaxed) as u32);
        let [slots, total] = [self.held(), record.get(Field::Total)].map(|count| (count - 1).max(0));
        let idle = (record.idle() - i64::from(was_idle)).max(0);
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
        // Unlike a loop over both, these are unrolled.
        let mut known = [0; RECORD_WORDS];
        before.counts_mut().for_each(|(number, count)| known[number] = *count);
        let changed = now.counts_mut().filter(|(number, count)| **count != known[*number]);
        changed.for_each(|(number, count)| raise(record.counter(number), *count - known[number]));
    }
}
