//! The pool's side of waiting: whatever frees a connection or a slot ends here.

use super::Pool;
use crate::classes::options::{LIFO, MAX_SIZE, MIN_SIZE, Options};
use crate::classes::stack::{NativeStack, Stack};
use crate::engine::{Demand, NEVER, Verdict};
use crate::zend::{Outcome, finally, for_all};

impl Pool {
    /// What the engine needs in order to say who may go on.
    pub(super) fn demand(&self, stack: &Stack) -> Outcome<Demand> {
        let options = self.options()?;
        let (min_size, max_size, supply) = (options.int(&MIN_SIZE)?, options.int(&MAX_SIZE)?, self.supply(stack)?);
        let queue = stack.with_queue();
        pass_on_lifo(&options, stack)?;
        let ahead = queue.map_or(0, NativeStack::granted) + self.unserved_poppers();
        Ok(Demand { min_size, max_size, supply, ahead, waiting: queue.map(NativeStack::waiting) })
    }

    /// Runs no PHP code.
    pub(super) fn may_have_waiters(&self) -> bool {
        let has_queue = |stack: Stack| stack.with_queue().is_some_and(|queue| queue.waiting() > 0);
        self.may_have_poppers() || self.is_shut_down() || self.stored_stack().is_none_or(has_queue)
    }

    pub(super) fn serve_waiters(&self) -> Outcome {
        if !self.may_have_waiters() {
            return if self.is_host_wide() { self.watch_gates() } else { Ok(()) };
        }
        // A signal handler can throw after any call, and that must strand nobody.
        self.wake_waiters().or_else(|thrown| finally(Err(thrown), || self.wake_waiters()))
    }

    fn wake_waiters(&self) -> Outcome {
        match self.waiters_to_wake_warm() {
            Some(..=0) => return Ok(()),
            Some(1) => return self.stack()?.with_queue().map_or(Ok(()), |queue| queue.grant_first().map(drop)),
            _ => {}
        }
        let Some(stack) = self.optional_stack()? else {
            return Ok(());
        };
        if let Some(queue) = stack.with_queue() {
            self.take_back_unheld()?;
            let rules = self.rules()?;
            while queue.waiting() > 0 {
                let demand = self.demand(&stack)?;
                let to_wake =
                    self.decide(&rules, queue.first_arrival(), |ledger, gates| ledger.waiters_to_wake(&demand, gates));
                if to_wake <= 0 || !queue.grant_first()? || to_wake == 1 {
                    break;
                }
            }
            if queue.waiting() > 0 {
                self.end_overdue_hold()?;
            }
            self.wake_if_drained(queue)?;
        }
        self.watch_gates()?;
        self.wake_poppers(&stack)
    }

    /// No release or drop will wake a waiter that the gates or a held connection keep waiting, so a timer
    /// has to. The host learns of the waiters here too.
    pub(super) fn watch_gates(&self) -> Outcome {
        let rules = self.rules()?;
        let is_gated = rules.has_breaker() || self.is_host_wide() || !self.data().held.is_empty();
        let stack = if is_gated { self.optional_stack()? } else { None };
        let Some(stack) = stack else {
            return Ok(());
        };
        let (demand, queue) = (self.demand(&stack)?, stack.with_queue());
        let arrival = queue.and_then(NativeStack::first_arrival);
        let next_look = self.decide(&rules, arrival, |ledger, gates| {
            self.publish_waiters(&stack, &demand, ledger, gates);
            arrival.map_or(NEVER, |_| ledger.next_look(&demand, gates).min(self.data().held.next_look()))
        });
        queue.map_or(Ok(()), |queue| queue.look_again(next_look))
    }

    pub(super) fn wake_if_drained(&self, queue: &NativeStack) -> Outcome {
        if !self.ledger(|ledger| ledger.is_shut_down() && ledger.is_drained()) {
            return Ok(());
        }
        for_all(self.data().drain_waiters.take(), |waiter| queue.wake(waiter, Verdict::Granted))
    }
}

pub(super) fn pass_on_lifo(options: &Options, stack: &Stack) -> Outcome {
    stack.with_queue().map_or(Ok(()), |queue| options.flag(&LIFO).map(|is_lifo| queue.set_lifo(is_lifo)))
}
