//! A process that takes and returns places at random, and what is really so meanwhile.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use fastrand::Rng;

use super::{Host, Process, claim_all};
use crate::engine::host::{Holdings, Line, Seat, occupy, totals};
use crate::engine::{MILLISECOND, Places, SECOND};

struct Killed;

/// Ends the calling worker before its next step.
pub fn kill_if(is_due: bool) {
    if is_due {
        resume_unwind(Box::new(Killed));
    }
}

pub struct Run {
    host: Host,
    limit: i64,
    clock: AtomicI64,
    /// Connections, counted apart from the file.
    open: AtomicI64,
    borrows: AtomicI64,
}

impl Run {
    pub fn new(limit: i64) -> Self {
        let host = Host::new();
        // Kept for the heir, which then has to reap the workers' records, and cannot just take one over.
        occupy(&host.process(), 0).expect("a free record");
        Self { host, limit, clock: SECOND.into(), open: 0.into(), borrows: 0.into() }
    }

    pub fn borrows(&self) -> i64 {
        self.borrows.load(SeqCst)
    }

    /// One process from start to end. It never tidies up.
    pub fn live(&self, random: &mut Rng, rounds: usize, before_step: &dyn Fn()) {
        let (process, mut own) = (self.host.process_with(before_step), 0);
        let ending = catch_unwind(AssertUnwindSafe(|| self.work(process, random, rounds, &mut own)));
        self.open.fetch_sub(own, SeqCst);
        process.end();
        if let Some(failure) = ending.err().filter(|cause| !cause.is::<Killed>()) {
            resume_unwind(failure);
        }
    }

    fn work(&self, process: Process, random: &mut Rng, rounds: usize, own: &mut i64) {
        let (seat, mut borrows, mut seen, mut arrival) = (process.join(self.limit), 0, 0, None);
        for _ in 0..rounds {
            let now = self.clock.fetch_add(40 * MILLISECOND, SeqCst);
            if random.u8(..16) == 0 {
                let total = totals(&process).counters.borrows;
                assert!(total >= std::mem::replace(&mut seen, total), "a counter fell");
            } else if *own > 0 && (random.u8(..3) == 0 || Line::at(&seat, now).pressure(1).shortfall > 0) {
                *own -= 1;
                self.open.fetch_sub(1, SeqCst);
                publish(&seat, *own);
            } else if Line::at(&seat, now).claim(*arrival.get_or_insert(now)) {
                (*own, borrows, arrival) = (*own + 1, borrows + 1, None);
                assert!(self.open.fetch_add(1, SeqCst) < self.limit, "the limit was passed");
                publish(&seat, *own);
                seat.publish_borrows(borrows);
                self.borrows.fetch_add(1, SeqCst);
            } else {
                assert_eq!(seat.held(), *own, "a claim was not withdrawn");
                Line::at(&seat, now).want(random.i64(0..2), arrival.unwrap_or(now));
            }
        }
    }

    /// For when every worker has ended.
    pub fn assert_nothing_is_lost(&self) {
        let sum = totals(&self.host.process());
        assert_eq!((sum.counters.borrows, sum.workers, sum.total), (self.borrows(), 0, 0));

        self.host.locks.lock().clear();
        let heir = self.host.process().join(self.limit);
        assert_eq!(claim_all(&heir, self.clock.load(SeqCst) + SECOND), self.limit, "a place was lost");
        assert_eq!(totals(heir.memory()).counters.borrows, self.borrows());
    }
}

fn publish(seat: &Seat<Process>, open: i64) {
    seat.publish_holdings(Holdings { slots: open, total: open, idle: 0, borrowed: open });
}
