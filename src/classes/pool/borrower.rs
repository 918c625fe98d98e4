//! One caller's way through the pool's steps, from its first to its last.

use super::{Pool, compat};
use crate::classes::connection::Connection;
use crate::classes::options::WAIT_TIMEOUT;
use crate::engine::{
    Key, Ledger, Loan, NEVER, Nanos, Obstacle, Permit, Phase, Probe, Reason, Refusal, deadline_after, seconds_between,
};
use crate::exceptions::refuse_after;
use crate::os::clock;
use crate::zend::{Outcome, Thrown, Value, finally};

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
    pub compat: compat::Progress,
}

pub struct Built {
    pub key: Key,
    /// `None` while the stack has it. Another caller may get it there, and must be able to leak it.
    pub held: Option<Connection>,
}

#[derive(Clone, Copy)]
pub struct Patience {
    /// As it was given.
    timeout: Option<f64>,
    pub deadline: Nanos,
    /// The deadline only wakes the caller, and does not end its wait.
    pub is_only_to_look: bool,
}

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

impl Patience {
    pub fn from_now(timeout: Option<f64>) -> Self {
        Self {
            timeout,
            deadline: deadline_after(timeout.unwrap_or_default(), clock::monotonic),
            is_only_to_look: false,
        }
    }

    /// Here zero means no wait at all.
    pub fn of_at_most(timeout: f64) -> Self {
        if timeout > 0.0 {
            Self::from_now(Some(timeout))
        } else {
            Self::from_now(Some(0.0)).until(clock::monotonic(), false)
        }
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

impl Pool {
    pub(super) fn patience_of(&self, borrower: &mut Borrower) -> Outcome<Patience> {
        match borrower.patience {
            Some(patience) => Ok(patience),
            None => Ok(*borrower.patience.insert(Patience::from_now(Some(self.options()?.number(&WAIT_TIMEOUT)?)))),
        }
    }

    /// With a `driverTimeout`, or in a pool that `pool()` made, `waitTimeout` bounds the whole borrow.
    pub(super) fn limit_of(&self, borrower: &mut Borrower) -> Outcome<Nanos> {
        let is_borrowing = borrower.will_connect || self.ledger(|ledger| ledger.holds(&borrower.permit));
        if is_borrowing { self.limit_of_borrow(borrower) } else { Ok(NEVER) }
    }

    pub(super) fn limit_of_borrow(&self, borrower: &mut Borrower) -> Outcome<Nanos> {
        let is_bounded = self.is_ready_made() || self.has_driver_timeout()?;
        if is_bounded { Ok(self.patience_of(borrower)?.deadline) } else { Ok(NEVER) }
    }

    /// Runs `steps` for a new caller, and then gives back whatever it still holds.
    pub(super) fn serve_borrower<T>(
        &self,
        mut borrower: Borrower,
        steps: impl FnOnce(&mut Borrower) -> Outcome<T>,
    ) -> Outcome<T> {
        let outcome = steps(&mut borrower);
        let is_settled = borrower.permit.is_empty()
            && borrower.built.is_none()
            && borrower.wait.is_none()
            && borrower.probe.is_none();
        if is_settled && outcome.is_ok() && !self.may_have_waiters() && !self.is_host_wide() {
            return outcome;
        }
        let has_failed = outcome.is_err();
        finally(outcome, || self.settle(borrower, has_failed))
    }

    fn settle(&self, mut borrower: Borrower, has_failed: bool) -> Outcome {
        self.change(|ledger| ledger.give_up(&mut borrower.permit));
        self.stop_sleeping(&mut borrower);
        if let Some(seconds) = borrower.wait.take().and_then(|wait| wait.seconds) {
            self.change(|ledger| ledger.end_wait(seconds));
        }
        let settled = finally(self.return_probe(borrower.probe), || self.put_back_unused(borrower.built.take()));
        let settled = finally(settled, || self.serve_waiters()).and_then(|()| self.watch_host());
        match borrower.lent.filter(|(_, loan)| (has_failed || settled.is_err()) && self.is_current(*loan)) {
            Some((connection, loan)) => finally(settled, || self.evict(&connection, loan.key, Reason::Error)),
            None => settled,
        }
    }

    /// The connection, if it is still kept for its borrower.
    pub(super) fn still_ready(&self, built: Option<&Built>) -> Option<(Connection, Key)> {
        let key = built.map(|built| built.key).filter(|key| self.phase(*key) == Some(Phase::Ready))?;
        Some((built?.held.clone().or_else(|| self.connection_at(key))?, key))
    }

    pub(super) fn put_back_unused(&self, built: Option<Built>) -> Outcome {
        let Some((connection, key)) = self.still_ready(built.as_ref()) else {
            return Ok(());
        };
        // A second push would overwrite what a `SingleStack` has been given meanwhile.
        let is_full = self.ledger(Ledger::stacked) > 0 && self.stored_stack().is_some_and(|stack| stack.is_single());
        match is_full && self.place_in_stack(key).is_none() {
            true => self.evict(&connection, key, Reason::StackFull),
            false => self.put_back(&connection, key),
        }
    }

    /// Gives up the permit, for a caller that is about to wait.
    pub(super) fn step_aside(&self, borrower: &mut Borrower) -> Outcome {
        if borrower.permit.is_empty() {
            return Ok(());
        }
        self.change(|ledger| ledger.give_up(&mut borrower.permit));
        self.serve_waiters()
    }

    pub(super) fn refuse(&self, borrower: &mut Borrower, refusal: Refusal) -> Thrown {
        if refusal != Refusal::ShutDown && borrower.wait.as_ref().is_none_or(|wait| wait.seconds.is_none()) {
            self.change(|ledger| ledger.turn_away());
        }
        borrower.is_refused = true;
        refuse_after(refusal, self.last_failure())
    }

    pub(super) fn refuse_if_shut_down(&self, borrower: &mut Borrower) -> Outcome {
        if self.is_shut_down() { Err(self.refuse(borrower, Refusal::ShutDown)) } else { Ok(()) }
    }
}
