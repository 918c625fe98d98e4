//! One caller's state on its way through the pool's steps.

use std::any::Any;

use crate::connection::Connection;
use crate::engine::{Key, Loan, NEVER, Nanos, Obstacle, Permit, Probe, deadline_after, seconds_between};
use crate::os::clock;
use crate::zend::Value;

#[derive(Default)]
pub struct Borrower {
    pub permit: Permit,
    /// The connection that was built for this caller, until it is lent.
    pub built: Option<Built>,
    /// What it was lent. That goes back if the borrow throws after all.
    pub lent: Option<(Connection, Loan)>,
    /// Its `waitTimeout`, which runs from the first time that it matters.
    pub patience: Option<Patience>,
    pub never_waits: bool,
    pub wait: Option<Wait>,
    /// Why it last had to wait.
    pub obstacle: Obstacle,
    pub builds: u8,
    pub probe: Option<Probe>,
    /// It connects what it is lent, so a builder's success does not close the breaker yet.
    pub will_connect: bool,
    pub is_build_unproven: bool,
    /// It finishes a build that counted as failed when it became overdue.
    pub is_failure_counted: bool,
    /// Whether the exception under way is a failed build's.
    pub has_failed_build: bool,
    /// Whether the exception under way is the pool's own refusal, and has been counted.
    pub is_refused: bool,
    /// A connection was built for it since it was last in `pop()`.
    pub has_built: bool,
    /// An override has called the parent's method, and is waiting for its result.
    pub is_in_override: bool,
    /// It only empties the stack, so it neither waits nor builds, and has nothing to settle.
    pub is_housekeeper: bool,
    /// State that `compat` owns. It is untyped, because this folder does not know that one.
    pub notes: Option<Box<dyn Any>>,
}

pub struct Built {
    pub key: Key,
    /// `None` while the stack has it. Another caller may get it there, and must be able to leak it.
    pub connection: Option<Connection>,
}

#[derive(Clone, Copy)]
pub struct Patience {
    /// As it was given.
    timeout: Option<f64>,
    pub deadline: Nanos,
    /// The deadline only wakes the caller, and does not end its wait.
    pub is_only_to_look: bool,
}

#[derive(Default)]
pub struct Wait {
    pub arrival: Nanos,
    /// What wakes the caller, once it has been in the queue.
    pub task: Option<Value>,
    /// The ledger's version when the caller was last woken to go on.
    pub granted_at: Option<u64>,
    /// How long it has been suspended. `None` if it never was.
    pub seconds: Option<f64>,
    pub is_sleeper: bool,
}

impl Borrower {
    pub fn housekeeper() -> Self {
        Self { is_housekeeper: true, ..Self::default() }
    }

    pub fn arrival(&self) -> Option<Nanos> {
        self.wait.as_ref().map(|wait| wait.arrival)
    }

    pub fn begin_wait(&mut self) -> &mut Wait {
        self.wait.get_or_insert_with(|| Wait { arrival: clock::monotonic(), ..Wait::default() })
    }
}

impl Patience {
    pub fn from_now(timeout: Option<f64>) -> Self {
        Self::beginning(clock::monotonic, timeout)
    }

    pub fn beginning(now: impl FnOnce() -> Nanos, timeout: Option<f64>) -> Self {
        Self { timeout, deadline: deadline_after(timeout.unwrap_or_default(), now), is_only_to_look: false }
    }

    /// Here zero means no wait at all.
    pub fn of_at_most(timeout: f64) -> Self {
        let patience = Self::from_now(Some(timeout.max(0.0)));
        if timeout > 0.0 { patience } else { patience.until(clock::monotonic(), false) }
    }

    pub fn until(self, deadline: Nanos, is_only_to_look: bool) -> Self {
        Self { deadline, is_only_to_look, ..self }
    }

    /// What is left, for a `pop()`. To that zero means no limit, so this stays above it.
    pub fn timeout(&self) -> Option<f64> {
        match self.deadline {
            NEVER => self.timeout,
            deadline => Some(seconds_between(clock::monotonic(), deadline).max(1e-6).min(self.timeout?)),
        }
    }

    pub fn has_run_out(&self) -> bool {
        self.deadline != NEVER && self.deadline <= clock::monotonic()
    }
}
