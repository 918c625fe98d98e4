//! The process's one background thread. It closes idle sessions while PHP is blocked, and never calls PHP.
//!
//! It starts when it is first needed. It works in rounds, which never block, and between which it sleeps.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use parking_lot::Mutex;

use super::registry;
use crate::engine::{NEVER, Nanos, SECOND};
use crate::os::bell::Bell;
use crate::os::socket::{PollFlags, wait_for};
use crate::os::{clock, fork, thread};

const LOOK: u8 = 0;
const GIVE_UP: u8 = 1;
/// An earlier release sends this, and knows no other way to be flushed.
const CLOSE_ALL: u8 = 2;

/// What the thread does in each round.
pub type Job = fn(&mut Round);

static JOBS: Mutex<Vec<Job>> = Mutex::new(Vec::new());
/// A child has no such thread until it starts its own.
static IS_RUNNING: fork::Flag = fork::Flag::lowered();
/// During a round it is [`NEVER`], because the round may have missed a change.
static NEXT_ROUND: AtomicI64 = AtomicI64::new(NEVER);

pub struct Round {
    pub now: Nanos,
    /// A waiter has asked this very process for a place.
    pub is_asked: bool,
    /// Parked sessions are in the way of an operator.
    pub must_close_all: bool,
    next: Nanos,
    sockets: Vec<RawFd>,
}

impl Round {
    pub fn beginning_now() -> Self {
        Self { now: clock::monotonic(), is_asked: false, must_close_all: false, next: NEVER, sockets: Vec::new() }
    }

    pub fn look_again_by(&mut self, time: Nanos) {
        self.next = self.next.min(time);
    }

    /// Has the next round begin when this socket has input. No harm is done if it is closed meanwhile.
    pub fn watch(&mut self, socket: RawFd) {
        self.sockets.push(socket);
    }

    /// Sleeps until there may be more to do.
    pub fn wait(self) {
        wait_for(&self.sockets, PollFlags::POLLIN, self.next);
    }
}

/// Has the thread do `job` from now on. False if the system has no thread to give.
pub fn employ(job: Job) -> bool {
    let mut jobs = JOBS.lock();
    if !jobs.iter().any(|known| std::ptr::fn_addr_eq(*known, job)) {
        jobs.push(job);
    }
    if !IS_RUNNING.get() {
        NEXT_ROUND.store(NEVER, SeqCst);
        let start = |bell| thread::start("windwalker_pool", move || run(&bell));
        IS_RUNNING.set(Bell::new(registry::process()).and_then(start).is_ok());
    }
    IS_RUNNING.get()
}

/// For after a change that the thread must see to by then.
pub fn look_by(time: Nanos) {
    if time < NEXT_ROUND.load(SeqCst) {
        Bell::ring(registry::process(), LOOK);
    }
}

/// Asks a process to give up an idle session at once.
pub fn ask_for_place(process: i64) {
    Bell::ring(process, GIVE_UP);
}

/// A process that reads no orders can only be told to close its sessions to every server.
pub fn remind_of_flush(process: i64, reads_orders: bool) {
    Bell::ring(process, if reads_orders { LOOK } else { CLOSE_ALL });
}

fn run(bell: &Bell) {
    loop {
        NEXT_ROUND.store(NEVER, SeqCst);
        let rings = bell.take_rings();
        let [is_asked, must_close_all] = [GIVE_UP, CLOSE_ALL].map(|ring| rings.contains(&ring));
        let mut round = Round { is_asked, must_close_all, ..Round::beginning_now() };
        fork::without_forks(|| {
            let jobs = JOBS.lock().clone();
            for job in jobs {
                if catch_unwind(AssertUnwindSafe(|| job(&mut round))).is_err() {
                    round.look_again_by(round.now + SECOND);
                }
            }
        });
        NEXT_ROUND.store(round.next, SeqCst);
        round.watch(bell.as_fd().as_raw_fd());
        round.wait();
    }
}
