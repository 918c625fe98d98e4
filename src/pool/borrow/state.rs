//! What a borrow remembers. Only this folder can name it.

use super::Patience;
use super::compat::Progress;
use crate::connection::Connection;
use crate::engine::{Key, Loan, Nanos, Obstacle, Permit, Probe};
use crate::os::clock;
use crate::zend::Value;

#[derive(Default)]
pub(super) struct State {
    pub(super) permit: Permit,
    /// The connection that was built for this caller, until it is lent.
    pub(super) built: Option<Built>,
    /// What it was lent. That goes back if the borrow throws after all.
    pub(super) lent: Option<(Connection, Loan)>,
    /// Its `waitTimeout`, which runs from the first time that it matters.
    pub(super) patience: Option<Patience>,
    pub(super) never_waits: bool,
    pub(super) wait: Option<Wait>,
    /// Why it last had to wait.
    pub(super) obstacle: Obstacle,
    pub(super) builds: u8,
    pub(super) probe: Option<Probe>,
    /// It connects what it is lent, so a builder's success does not close the breaker yet.
    pub(super) will_connect: bool,
    pub(super) is_build_unproven: bool,
    /// It finishes a build that counted as failed when it became overdue.
    pub(super) is_failure_counted: bool,
    /// Whether the exception under way is a failed build's.
    pub(super) has_failed_build: bool,
    /// Whether the exception under way is the pool's own refusal, and has been counted.
    pub(super) is_refused: bool,
    /// A connection was built for it since it was last in `pop()`.
    pub(super) has_built: bool,
    /// An override has called the parent's method, and is waiting for its result.
    pub(super) is_in_override: bool,
    pub(super) is_housekeeper: bool,
    pub(super) progress: Option<Box<Progress>>,
}

pub(super) struct Built {
    pub(super) key: Key,
    /// `None` while the stack has it. Another caller may get it there, and must be able to leak it.
    pub(super) connection: Option<Connection>,
}

#[derive(Default)]
pub(super) struct Wait {
    pub(super) arrival: Nanos,
    /// What wakes the caller, once it has been in the queue.
    pub(super) task: Option<Value>,
    /// The ledger's version when the caller was last woken to go on.
    pub(super) granted_at: Option<u64>,
    pub(super) was_suspended: bool,
    /// How long it has been suspended.
    pub(super) seconds: f64,
    pub(super) is_sleeper: bool,
}

impl State {
    pub(super) fn is_settled(&self) -> bool {
        self.permit.is_empty() && self.built.is_none() && self.wait.is_none() && self.probe.is_none()
    }

    pub(super) fn was_suspended(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.was_suspended)
    }

    pub(super) fn seconds_waited(&self) -> f64 {
        self.wait.as_ref().map_or(0.0, |wait| wait.seconds)
    }

    pub(super) fn arrival(&self) -> Option<Nanos> {
        self.wait.as_ref().map(|wait| wait.arrival)
    }

    pub(super) fn begin_wait(&mut self) -> &mut Wait {
        self.wait.get_or_insert_with(|| Wait { arrival: clock::monotonic(), ..Wait::default() })
    }
}
