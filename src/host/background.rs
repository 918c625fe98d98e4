//! The process's one background thread. It closes idle sessions while PHP is blocked, and never calls PHP.
//!
//! It starts when it is first needed. It works in rounds, which never block, and between which it sleeps.

use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use parking_lot::Mutex;

use super::registry;
use crate::engine::{MILLISECOND, NEVER, Nanos, SECOND};
use crate::os::bell::Bell;
use crate::os::socket::{Socket, receive_now, wait_for_input};
use crate::os::{clock, fork, thread};

/// How often a process with idle sessions looks whether others wait. With [`PATIENCE`], that is well within 100 ms.
pub const LOOK_EVERY: Nanos = 40 * MILLISECOND;
/// A shortfall that ends this soon has been met by another process.
const PATIENCE: Nanos = 20 * MILLISECOND;
const LONGEST_GOODBYE: Nanos = SECOND;

const LOOK: u8 = 0;
const GIVE_UP: u8 = 1;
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
    is_asked: bool,
    /// Parked sessions are in the way of a change to a database.
    pub must_close_all: bool,
    next: Nanos,
    sockets: Vec<Arc<Socket>>,
}

impl Round {
    pub fn beginning_now() -> Self {
        Self { now: clock::monotonic(), is_asked: false, must_close_all: false, next: NEVER, sockets: Vec::new() }
    }

    pub fn look_again_by(&mut self, time: Nanos) {
        self.next = self.next.min(time);
    }

    /// How many idle sessions to give up. `since` remembers when the shortfall began.
    pub fn share_of(&mut self, shortfall: i64, since: &mut Option<Nanos>) -> i64 {
        let began = since.take().unwrap_or(self.now);
        if shortfall <= 0 || self.is_asked || self.now >= began + PATIENCE {
            return shortfall.max(0);
        }
        *since = Some(began);
        self.look_again_by(began + PATIENCE);
        0
    }

    /// Sleeps until there may be more to do.
    pub fn wait(&self, bell: Option<&Bell>) {
        let sockets = self.sockets.iter().map(|socket| socket.as_fd());
        wait_for_input(&sockets.chain(bell.map(|bell| bell.as_fd())).collect::<Vec<_>>(), self.next);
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

pub fn ask_to_close_all(process: i64) {
    Bell::ring(process, CLOSE_ALL);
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
        round.wait(Some(bell));
        // Closing a socket takes a lock.
        fork::without_forks(|| drop(round));
    }
}

/// A session that has been told to end. The server counts it until it hangs up, so its place is kept until then.
pub struct Goodbye {
    socket: Arc<Socket>,
    deadline: Nanos,
}

impl Goodbye {
    pub fn begin(socket: Socket) -> Self {
        socket.stop_sending();
        Self { socket: Arc::new(socket), deadline: clock::monotonic() + LONGEST_GOODBYE }
    }

    /// True once the server has hung up or time is up. Otherwise it asks for another round.
    /// A server that is sending a long result is not waited for.
    pub fn is_over(&self, round: &mut Round) -> bool {
        let mut discarded = [0; 4096];
        let mut reads = (0..16).map(|_| receive_now(self.socket.as_fd(), &mut discarded));
        let is_pending = round.now < self.deadline && reads.find(|read| *read < Some(1)) == Some(Some(0));
        if is_pending {
            round.look_again_by(self.deadline);
            round.sockets.push(Arc::clone(&self.socket));
        }
        !is_pending
    }
}
