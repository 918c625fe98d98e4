//! The host's protocol, over a file and locks that are only memory.

mod blocked;
mod damage;
mod fairness;
mod moves;
mod races;
mod worker;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::engine::host::{Format, Line, Memory, Seat, WORDS, occupy, stamp_format};
use crate::engine::{Counters, Nanos, Places};

struct Host {
    words: Vec<AtomicU64>,
    /// The process that has each locked byte.
    locks: Mutex<BTreeMap<usize, i64>>,
    last_process: AtomicI64,
}

#[derive(Clone, Copy)]
struct Process<'a> {
    host: &'a Host,
    id: i64,
    /// Runs before each access, and may let others run or end the process.
    before_step: &'a dyn Fn(),
}

impl Host {
    fn new() -> Self {
        let words = (0..WORDS).map(|_| AtomicU64::new(0)).collect();
        Self { words, locks: Mutex::default(), last_process: AtomicI64::new(0) }
    }

    fn process(&self) -> Process<'_> {
        self.process_with(&|| ())
    }

    fn process_with<'a>(&'a self, before_step: &'a dyn Fn()) -> Process<'a> {
        Process { host: self, id: self.last_process.fetch_add(1, SeqCst) + 1, before_step }
    }
}

impl Process<'_> {
    fn join(self, limit: i64) -> Seat<Self> {
        assert_eq!(stamp_format(&self), Format::Ours);
        let seat = Seat::begin(self, occupy(&self, 0).expect("a free record"), self.id, &Counters::default());
        seat.publish_options(limit, limit, 0);
        seat
    }

    /// All that the kernel does for a process that has died.
    fn end(self) {
        self.host.locks.lock().retain(|_, owner| *owner != self.id);
    }
}

impl Memory for Process<'_> {
    fn word(&self, index: usize) -> &AtomicU64 {
        (self.before_step)();
        &self.host.words[index]
    }

    fn try_lock(&self, byte: usize) -> bool {
        (self.before_step)();
        let mut locks = self.host.locks.lock();
        !locks.contains_key(&byte) && locks.insert(byte, self.id).is_none()
    }

    fn is_locked(&self, byte: usize) -> bool {
        (self.before_step)();
        self.host.locks.lock().contains_key(&byte)
    }
}

/// Claims for callers that have not waited, until it is refused. Returns how many places it got.
fn claim_all(seat: &Seat<Process>, now: Nanos) -> i64 {
    (0..100).take_while(|_| Line::at(seat, now).claim(now)).count() as i64
}

/// Runs `test` once for each step that it makes. Its argument says of each step whether it is that one.
fn for_each_step(test: impl Fn(&dyn Fn() -> bool)) {
    for chosen in 1.. {
        let steps = Cell::new(0);
        test(&|| steps.replace(steps.get() + 1) + 1 == chosen);
        if steps.get() < chosen {
            return assert!(chosen > 1, "it made no step");
        }
    }
}
