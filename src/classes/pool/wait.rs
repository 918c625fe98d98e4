//! A borrower's side of waiting: who may go ahead, and what happens to those who may not.

use super::Pool;
use super::state::Parts;
use super::visit::Visit;
use crate::classes::connection::Connection;
use crate::classes::exceptions::{POOL_EXCEPTION, WAIT_TIMEOUT_EXCEPTION, is_timeout, refuse};
use crate::classes::options::{MAX_SIZE, MAX_WAIT};
use crate::classes::stack::NativeStack;
use crate::engine::{Deadline, Refusal, Want};
use crate::zend::hint::likely;
use crate::zend::{Object, Outcome, Thrown, catch, clock, finally, rethrow};

impl Pool {
    /// Starts the visit's turn, unless all that is free is owed to callers who came earlier.
    #[inline(always)]
    pub(super) fn admit(&self, parts: &Parts, visit: &mut Visit) -> Outcome<bool> {
        let is_alone = likely(!parts.stack.has_queue()) && self.ledger(|ledger| ledger.admit_if_alone(&mut visit.turn));
        if likely(is_alone) { Ok(true) } else { self.admit_among_others(parts, visit) }
    }

    #[inline(never)]
    fn admit_among_others(&self, parts: &Parts, visit: &mut Visit) -> Outcome<bool> {
        self.refuse_if_shut_down()?;
        if !visit.turn.is_admitted() && !self.has_turn_to_spare(parts)? {
            return Ok(false);
        }
        self.ledger(|ledger| ledger.admit(&mut visit.turn));
        Ok(true)
    }

    fn has_turn_to_spare(&self, parts: &Parts) -> Outcome<bool> {
        self.serve_queue(parts)?;
        let (stack, spare) = (&parts.stack, self.spare_turns(parts)?);
        Ok(match stack.transparent() {
            Some(native) => !native.has_waiters() && spare > native.granted(),
            None => spare > 0,
        })
    }

    pub(super) fn spare_turns(&self, parts: &Parts) -> Outcome<i64> {
        let max_size = parts.options.int(&MAX_SIZE)?;
        let supply = parts.stack.supply()?.saturating_sub(self.data().stale.get());
        Ok(self.ledger(|ledger| ledger.spare(supply, max_size)))
    }

    pub(super) fn refuse_if_queue_is_full(&self, parts: &Parts) -> Outcome {
        let (max_wait, stack) = (parts.options.int(&MAX_WAIT)?, &parts.stack);
        if max_wait <= 0 || stack.waiting_count()? < max_wait {
            return Ok(());
        }
        self.ledger(|ledger| ledger.counters.rejected += 1);
        Err(refuse(Refusal::QueueFull { max_wait, idle: stack.count()? }))
    }

    pub(super) fn wait_for_connection(
        &self,
        parts: &Parts,
        visit: &mut Visit,
        timeout: Option<f64>,
    ) -> Outcome<Connection> {
        self.refuse_if_shut_down()?;
        if self.reclaim_vanished()?
            && self.admit(parts, visit)?
            && let Some(connection) = self.borrow_after_waiting(parts, visit)?
        {
            return Ok(connection);
        }
        match parts.stack.transparent().filter(|native| native.can_wait()) {
            Some(native) => self.wait_in_queue(parts, visit, native, timeout),
            None => self.wait_on_stack(parts, visit, timeout),
        }
    }

    /// Waits for a turn, so that a drop or a failed build ends the wait as a release does.
    fn wait_in_queue(
        &self,
        parts: &Parts,
        visit: &mut Visit,
        stack: &NativeStack,
        timeout: Option<f64>,
    ) -> Outcome<Connection> {
        let deadline = Deadline::after(timeout.unwrap_or_default(), clock::monotonic);
        let mut ticket = None;
        let mut is_newcomer = true;
        loop {
            let task = stack.current_task().map_err(|thrown| self.count_refusal(thrown))?;
            self.refuse_if_shut_down()?;
            if !(std::mem::take(&mut is_newcomer) && self.admit(parts, visit)?) {
                self.count_wait(visit);
                self.time_wait(visit, || stack.wait(&task, Want::Turn, deadline, &mut ticket))?;
                self.ledger(|ledger| ledger.admit(&mut visit.turn));
                self.refuse_if_shut_down()?;
                self.reclaim_vanished()?;
            }
            if let Some(connection) = self.borrow_after_waiting(parts, visit)? {
                return Ok(connection);
            }
        }
    }

    /// Leaves the waiting to the stack, which can only hand over a connection.
    fn wait_on_stack(&self, parts: &Parts, visit: &mut Visit, timeout: Option<f64>) -> Outcome<Connection> {
        loop {
            let popped = self.time_wait(visit, || parts.stack.pop(timeout))?;
            self.ledger(|ledger| ledger.admit(&mut visit.turn));
            if let Some(connection) = self.lend_if_healthy(&parts.options, visit, popped)? {
                return Ok(connection);
            }
            self.refuse_if_shut_down()?;
            if let Some(connection) = self.borrow_after_waiting(parts, visit)? {
                return Ok(connection);
            }
        }
    }

    #[inline(never)]
    fn borrow_after_waiting(&self, parts: &Parts, visit: &mut Visit) -> Outcome<Option<Connection>> {
        let patience = visit.patience.take();
        loop {
            let version = self.ledger(|ledger| ledger.version());
            if let Some(connection) = self.borrow_without_waiting(parts, visit)? {
                return Ok(Some(connection));
            }
            // If an override suspended between two steps, something may have come free behind them.
            if self.ledger(|ledger| ledger.version()) == version {
                self.give_up_turn(visit);
                visit.patience = patience;
                return Ok(None);
            }
        }
    }

    fn count_wait(&self, visit: &mut Visit) {
        let is_first = !std::mem::replace(&mut visit.has_waited, true);
        self.ledger(|ledger| ledger.counters.waits += i64::from(is_first));
    }

    /// Runs a wait, and counts it. A stack that refuses at once has not made anybody wait.
    fn time_wait<T>(&self, visit: &mut Visit, wait: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let started = clock::monotonic();
        let outcome = wait().map_err(catch);
        if let Err(Ok(error)) = &outcome
            && !visit.has_waited
            && self.is_refusal(error)
        {
            return Err(self.count_refusal(rethrow(error.clone())));
        }
        self.count_wait(visit);
        self.ledger(|ledger| ledger.counters.wait_seconds += clock::monotonic() - started);
        let error = match outcome {
            Ok(value) => return Ok(value),
            Err(caught) => caught?,
        };
        if !is_timeout(&error)? {
            return Err(rethrow(error));
        }
        // Shutting down closes a subclass's channel, which looks like a time-out.
        self.refuse_if_shut_down()?;
        self.ledger(|ledger| ledger.counters.timeouts += 1);
        finally(Err(rethrow(error)), || self.log_timeout())
    }

    fn is_refusal(&self, error: &Object) -> bool {
        error.is_a(&POOL_EXCEPTION) && !error.is_a(&WAIT_TIMEOUT_EXCEPTION) && !self.is_shut_down()
    }

    fn count_refusal(&self, thrown: Thrown) -> Thrown {
        self.ledger(|ledger| ledger.counters.rejected += 1);
        thrown
    }
}
