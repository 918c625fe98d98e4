//! Workers that overtake each other, and die, between any two steps.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use fastrand::Rng;
use parking_lot::{Condvar, Mutex};

use super::worker::{Run, kill_if};
use super::{Host, claim_all, for_each_step};
use crate::engine::SECOND;
use crate::engine::host::{Holdings, totals};
use crate::engine::tests::for_seeds;

const WORKERS: usize = 3;

/// Lets one thread run at a time, so that the seed decides the order of all steps.
struct Baton {
    /// The threads that have not ended. The first may run.
    threads: Mutex<Vec<usize>>,
    turns: [Condvar; WORKERS],
}

impl Baton {
    /// Changes the order, and waits until `thread` is first or has been taken out.
    fn pass(&self, thread: usize, reorder: impl FnOnce(&mut Vec<usize>)) {
        let mut threads = self.threads.lock();
        reorder(&mut threads);
        if let Some(first) = threads.first() {
            self.turns[*first].notify_one();
        }
        self.turns[thread].wait_while(&mut threads, |threads| threads.contains(&thread) && threads[0] != thread);
    }
}

#[test]
fn the_limit_holds_in_seeded_interleavings_with_deaths() {
    for_seeds(400, |mut random| {
        let (run, calm) = (Run::new(random.i64(1..4)), random.u32(3..30));
        let baton = Baton { threads: Mutex::new((0..WORKERS).collect()), turns: Default::default() };
        let work = |thread, mut random: Rng| {
            let dice = RefCell::new(random.fork());
            let before_step = || {
                let mut dice = dice.borrow_mut();
                if dice.u32(..calm) == 0 {
                    baton.pass(thread, |threads| dice.shuffle(threads));
                }
                kill_if(dice.u32(..400) == 0);
            };
            baton.pass(thread, |_| ());
            let lives = || (0..4).for_each(|_| run.live(&mut random, 12, &before_step));
            let ending = catch_unwind(AssertUnwindSafe(lives));
            baton.pass(thread, |threads| threads.retain(|other| *other != thread));
            ending.unwrap_or_else(|failure| resume_unwind(failure));
        };
        thread::scope(|scope| {
            for thread in 0..WORKERS {
                let random = random.fork();
                scope.spawn(move || work(thread, random));
            }
        });
        run.assert_nothing_is_lost();
    });
}

#[test]
fn the_limit_holds_among_real_threads() {
    let run = &Run::new(3);
    thread::scope(|scope| {
        for seed in 0..6 {
            scope.spawn(move || {
                let (mut random, steps) = (Rng::with_seed(seed), Cell::new(0));
                let before_step = || {
                    steps.set(steps.get() + 1);
                    kill_if(steps.get() % 10_007 == 0);
                };
                (0..400).for_each(|_| run.live(&mut random, 200, &before_step));
            });
        }
    });
    assert!(run.borrows() > 0);
    run.assert_nothing_is_lost();
}

#[test]
fn a_death_at_any_step_loses_no_place_and_no_count() {
    for_each_step(|is_chosen| {
        let run = Run::new(2);
        run.live(&mut Rng::with_seed(1), 8, &|| kill_if(is_chosen()));
        run.assert_nothing_is_lost();
    });
}

#[test]
fn reaping_a_record_never_takes_the_places_of_its_next_owner() {
    for_each_step(|is_chosen| {
        let (host, is_ready, inherited) = (Host::new(), Cell::new(false), Cell::new(0));
        let dead = host.process().join(1);
        let overtake = || {
            if is_ready.get() && is_chosen() {
                inherited.set(claim_all(&host.process().join(1), SECOND));
            }
        };
        let reaper = host.process_with(&overtake).join(1);
        assert_eq!(claim_all(&dead, SECOND), 1);
        dead.memory().end();
        is_ready.set(true);

        assert_eq!(claim_all(&reaper, SECOND) + inherited.get(), 1);
    });
}

#[test]
fn the_figures_of_the_dead_never_pass_for_those_of_an_heir() {
    let host = Host::new();
    let dead = host.process().join(5);
    dead.publish_holdings(Holdings { slots: 4, total: 4, idle: 1, borrowed: 2 });
    let sum = totals(&host.process());
    assert_eq!((sum.workers, sum.max_size, sum.idle, sum.borrowed, sum.busy), (1, 5, 1, 2, 1));
    dead.memory().end();

    let look = || assert_eq!(totals(&host.process()).total, 0);
    assert_eq!(host.process_with(&look).join(5).index(), dead.index());
}
