//! How long a caller is willing to wait.

use crate::engine::{NEVER, Nanos, deadline_after, seconds_between};
use crate::os::clock;

#[derive(Clone, Copy)]
pub struct Patience {
    /// As it was given.
    timeout: Option<f64>,
    pub deadline: Nanos,
    /// The deadline only wakes the caller, and does not end its wait.
    pub is_only_to_look: bool,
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
