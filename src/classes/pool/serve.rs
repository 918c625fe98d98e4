//! The pool's side of waiting: whatever frees a connection or a slot ends here.

use super::Pool;
use crate::classes::options::{MAX_SIZE, MIN_SIZE};
use crate::classes::stack::{NativeStack, Stack};
use crate::engine::{Demand, Verdict};
use crate::zend::{Outcome, finally, for_all};

impl Pool {
    /// What the engine needs in order to say who may go on.
    pub(super) fn demand(&self, stack: &Stack) -> Outcome<Demand> {
        let options = self.options()?;
        let (min_size, max_size, supply) = (options.int(&MIN_SIZE)?, options.int(&MAX_SIZE)?, self.supply(stack)?);
        let (waiting, granted) = stack.with_queue().map_or((0, 0), |queue| (queue.waiting(), queue.granted()));
        Ok(Demand { min_size, max_size, supply, ahead: granted + self.poppers(), is_queue_waiting: waiting > 0 })
    }

    /// Runs no PHP code.
    pub(super) fn may_have_waiters(&self) -> bool {
        let has_queue = |stack: Stack| stack.with_queue().is_some_and(|queue| queue.waiting() > 0);
        self.may_have_poppers() || self.is_shut_down() || self.stored_stack().is_none_or(has_queue)
    }

    pub(super) fn serve_waiters(&self) -> Outcome {
        if !self.may_have_waiters() {
            return Ok(());
        }
        // A signal handler can throw after any call, and that must strand nobody.
        self.wake_waiters().or_else(|thrown| finally(Err(thrown), || self.wake_waiters()))
    }

    fn wake_waiters(&self) -> Outcome {
        let Some(stack) = self.optional_stack()? else {
            return Ok(());
        };
        if let Some(queue) = stack.with_queue() {
            while queue.waiting() > 0 {
                let demand = self.demand(&stack)?;
                if self.ledger(|ledger| ledger.waiters_to_wake(&demand)) <= 0 || !queue.grant_first()? {
                    break;
                }
            }
            self.wake_if_drained(queue)?;
        }
        self.wake_poppers(&stack)
    }

    pub(super) fn wake_if_drained(&self, queue: &NativeStack) -> Outcome {
        if !self.ledger(|ledger| ledger.is_shut_down() && ledger.is_drained()) {
            return Ok(());
        }
        for_all(self.data().drain_waiters.take(), |waiter| queue.wake(waiter, Verdict::Granted))
    }
}
