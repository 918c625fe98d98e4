//! Dropping many connections: `close()`, `retireAll()`, `shutdown()` and the destructor.

use super::visit::Visit;
use super::{CLOSE, Pool, STACK};
use crate::classes::exceptions::WAIT_TIMEOUT_EXCEPTION;
use crate::classes::options::CLOSE_TIMEOUT;
use crate::classes::stack::Stack;
use crate::engine::{Deadline, Phase, Reason, Want};
use crate::zend::declare::VALUE_ERROR;
use crate::zend::{Outcome, catch, clock, finally, for_all, rethrow};

impl Pool {
    pub(super) fn close(&self) -> Outcome<i64> {
        self.notice_fork()?;
        let Some(stack) = self.optional_stack()? else {
            return Ok(0);
        };
        if stack.is_out_of_reach()? {
            let idle = self.ledger(|ledger| ledger.idle());
            return self.retire_idle(Reason::Closed).map(|()| idle);
        }
        let mut closed = 0;
        for round in 0..self.step_count()? {
            // Others can borrow while a disconnect is suspended.
            if round > 0 && stack.count()? == 0 {
                break;
            }
            let popped = stack.pop(Some(self.options()?.number(&CLOSE_TIMEOUT)?))?;
            let key = self.key_of(&popped);
            if let Some(key) = self.claim(&mut Visit::default(), &popped)? {
                closed += 1;
                self.retire(&popped, key, Reason::Closed)?;
            } else if let Some(key) = key.filter(|key| self.phase(*key) == Some(Phase::Checking)) {
                closed += 1;
                self.ledger(|ledger| ledger.doom(key, Reason::Closed));
            }
        }
        Ok(closed)
    }

    pub(super) fn retire_all(&self) -> Outcome {
        self.notice_fork()?;
        self.ledger(|ledger| ledger.doom_all(Reason::Retired));
        self.retire_idle(Reason::Retired)
    }

    /// Goes on to the end whatever throws. Connections made meanwhile for waiters are spared.
    fn retire_idle(&self, reason: Reason) -> Outcome {
        self.ledger(|ledger| ledger.doom_idle(reason));
        self.with_one_sweep(|| {
            for_all(self.keys(), |key| {
                let is_due = self.slot(key, |slot| slot.phase() == Phase::Idle && slot.fate().is_some());
                let connection = self.connection_at(key).filter(|_| is_due == Some(true));
                connection.map_or(Ok(()), |connection| self.retire(&connection, key, reason))
            })
        })
    }

    pub(super) fn shutdown(&self, timeout: f64) -> Outcome<i64> {
        if timeout.is_nan() {
            return Err(VALUE_ERROR.throw("The timeout of shutdown() must be a number, NaN given"));
        }
        self.notice_fork()?;
        let deadline = Deadline::after(timeout, clock::monotonic);
        self.ledger(|ledger| ledger.doom_all(Reason::Shutdown));
        if let Some(stack) = self.optional_stack()? {
            let mut outcome = stack.dismiss_waiters();
            outcome = finally(outcome, || stack.stop_timer());
            finally(outcome, || self.retire_idle(Reason::Shutdown))?;
            if timeout > 0.0 {
                self.wait_until_drained(&stack, deadline)?;
            }
        }
        Ok(self.borrowed())
    }

    fn wait_until_drained(&self, stack: &Stack, deadline: Deadline) -> Outcome {
        let is_drained = || self.ledger(|ledger| ledger.is_drained());
        let Some(native) = stack.native() else {
            return Ok(());
        };
        if is_drained() || !native.can_park_here()? {
            return Ok(());
        }
        let task = native.current_task()?;
        if is_drained() {
            return Ok(());
        }
        native.wait(&task, Want::Drained, deadline, &mut None).or_else(|thrown| match catch(thrown)? {
            ended if ended.is_a(&WAIT_TIMEOUT_EXCEPTION) => Ok(()),
            error => Err(rethrow(error)),
        })
    }

    pub(super) fn destruct(&self) -> Outcome {
        let Some(stack) = self.get_or_null(&STACK)?.into_object().map(Stack::new) else {
            return Ok(());
        };
        finally(stack.stop_timer(), || match self.is_stock(&CLOSE) || stack.is_out_of_reach()? {
            true => self.close().map(drop),
            false => self.run(&CLOSE, &[]),
        })
    }
}
