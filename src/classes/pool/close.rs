//! Dropping many connections: `close()`, `retireAll()`, `shutdown()` and the destructor.

use super::Pool;
use super::borrower::{Borrower, Patience};
use super::class::{CLOSE, COUNT, DESTRUCT, STACK};
use crate::classes::options::CLOSE_TIMEOUT;
use crate::classes::stack::Stack;
use crate::engine::{Ledger, Nanos, Phase, Reason, Refusal, Verdict, Want};
use crate::exceptions::refuse;
use crate::zend::declare::VALUE_ERROR;
use crate::zend::{Outcome, finally, for_all};

impl Pool {
    pub(super) fn close(&self) -> Outcome<i64> {
        self.notice_fork()?;
        let Some(stack) = self.optional_stack()? else {
            return Ok(0);
        };
        self.take_back_unreported()?;
        if stack.is_out_of_reach()? {
            let idle = self.ledger(|ledger| ledger.count(Phase::Idle));
            return self.evict_idle(Reason::Closed).map(|()| idle);
        }
        let mut closed = 0;
        let mut closer = Borrower::housekeeper();
        for _ in 0..self.call_count()?.saturating_add(self.stale()) {
            // Others can borrow while a disconnect is suspended.
            let Some(popped) = self.pop_idle(&mut closer, Some(self.options()?.number(&CLOSE_TIMEOUT)?))? else {
                break;
            };
            let key = self.key_of(&popped);
            if let Some(key) = self.claim(&mut closer, &popped)? {
                closed += 1;
                self.evict_and_log(&popped, key, Reason::Closed)?;
            } else if let Some(key) =
                key.filter(|key| matches!(self.phase(*key), Some(Phase::Checking | Phase::Overdue)))
            {
                closed += 1;
                self.change(|ledger| ledger.mark(key, Reason::Closed));
            }
        }
        self.serve_waiters().map(|()| closed)
    }

    pub(super) fn retire_all(&self) -> Outcome {
        self.notice_fork()?;
        self.change(|ledger| ledger.mark_all(Reason::Retired));
        finally(finally(self.close_breaker(false), || self.take_back_unheld_and_serve()), || {
            self.evict_idle(Reason::Retired)
        })
    }

    /// Goes on to the end whatever throws. Connections made meanwhile for waiters are spared.
    fn evict_idle(&self, reason: Reason) -> Outcome {
        self.change(|ledger| ledger.mark_idle(reason));
        self.with_one_sweep(|| {
            for_all(self.keys(), |key| {
                let is_due = self.slot(key, |slot| slot.phase() == Phase::Idle && slot.drop_reason().is_some());
                let connection = self.connection_at(key).filter(|_| is_due == Some(true));
                connection.map_or(Ok(()), |connection| self.evict_and_log(&connection, key, reason))
            })
        })
    }

    pub(super) fn shutdown(&self, timeout: f64) -> Outcome<i64> {
        if timeout.is_nan() {
            return Err(VALUE_ERROR.throw("The timeout of shutdown() must be a number, NaN given"));
        }
        self.notice_fork()?;
        let patience = Patience::of_at_most(timeout);
        self.change(|ledger| ledger.mark_all(Reason::Shutdown));
        if let Some(stack) = self.optional_stack()? {
            let stopped = finally(self.serve_waiters(), || stack.stop_timer());
            finally(stopped, || {
                let is_bounded = self.has_driver_timeout()?;
                let mut closer = Borrower { patience: is_bounded.then_some(patience), ..Borrower::default() };
                self.aside(&mut closer, || {
                    finally(self.evict_idle(Reason::Shutdown), || self.evict_held(Reason::Shutdown))
                })
            })?;
            if timeout > 0.0 {
                self.wait_until_drained(&stack, patience.deadline)?;
            }
        }
        Ok(self.ledger(Ledger::borrowed))
    }

    fn wait_until_drained(&self, stack: &Stack, deadline: Nanos) -> Outcome {
        let Some(queue) = stack.with_queue().filter(|_| !self.ledger(Ledger::is_drained)) else {
            return Ok(());
        };
        let Some(task) = queue.current_task()? else {
            return Ok(());
        };
        let verdict = queue.wait(&task, Want::Signal, deadline, |waiter| {
            self.data().drain_waiters.borrow_mut().push(waiter);
            self.wake_if_drained(queue)
        })?;
        if verdict == Verdict::Cancelled { Err(refuse(Refusal::Cancelled)) } else { Ok(()) }
    }

    pub(super) fn destruct(&self) -> Outcome {
        let Some(stack) = self.get_or_null(&STACK)?.into_object().map(Stack::new) else {
            return Ok(());
        };
        let stopped = finally(stack.stop_timer(), || stack.with_queue().map_or(Ok(()), |queue| queue.stop_watch()));
        // Nobody would count the places of held connections any longer.
        let stopped = finally(stopped, || if self.holds_places() { self.evict_held(Reason::Closed) } else { Ok(()) });
        finally(stopped, || match self.is_stock(&CLOSE) || stack.is_out_of_reach()? {
            true => self.close().map(drop),
            false => self.run(&CLOSE, &[]),
        })
    }

    /// Whether the destructor would do nothing that anybody could see. Runs no PHP code.
    pub(super) fn has_nothing_to_close(&self) -> bool {
        [&DESTRUCT, &CLOSE, &COUNT].into_iter().all(|method| self.is_stock(method))
            && self.ledger(Ledger::stacked) == 0
            && self.data().held.is_empty()
            && self.stored_stack().is_some_and(|stack| stack.as_stock().is_some_and(|stock| stock.is_bare()))
    }
}
