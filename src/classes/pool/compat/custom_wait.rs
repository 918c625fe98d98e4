//! Waiting inside a `pop()` that userland has written or called.

use super::custom_stack::{Popping, is_refusal};
use crate::classes::connection::Connection;
use crate::classes::pool::borrower::{Borrower, Patience};
use crate::classes::pool::{Pool, PoolData};
use crate::classes::stack::{PoolHooks, Stack, whole_seconds};
use crate::engine::{Ledger, Phase, Refusal, Step, seconds_between};
use crate::exceptions::{is_timeout, refuse};
use crate::os::clock;
use crate::zend::{Object, Outcome, Thrown, catch, rethrow};

pub static HOOKS: PoolHooks = PoolHooks {
    owns: |pool, stack| {
        pool.as_native::<PoolData>().is_some_and(|pool| pool.stored_stack().is_none_or(|own| *own == **stack))
    },
    serve: |pool| pool.as_native().map_or(Ok(()), Pool::serve_waiters),
    pop: |pool, timeout| {
        let pool: &Pool = pool.as_native().expect("`owns` has checked");
        pool.as_step(|borrower| pool.stand_in_for_pop(borrower, timeout))
    },
    holds_places: |pool| pool.as_native().is_some_and(Pool::holds_places),
    yield_idle: |pool| pool.as_native().map_or(Ok(()), Pool::yield_idle),
};

impl Pool {
    /// Leaves the waiting to a stack that has no queue of ours, or a `pop()` of its own. One that
    /// cannot wait throws here.
    pub(in crate::classes::pool) fn wait_in_stack(
        &self,
        borrower: &mut Borrower,
        stack: &Stack,
        patience: Patience,
    ) -> Outcome<Option<Connection>> {
        self.step_aside(borrower)?;
        self.refuse_if_shut_down(borrower)?;
        // A slot may have come free while userland ran, and no placeholder would tell of that.
        let demand = self.demand(stack)?;
        let has_room =
            self.ledger(|ledger| ledger.unclaimed_room(&demand)) > demand.ahead && demand.waiting.unwrap_or(0) == 0;
        if has_room && !std::mem::take(&mut borrower.compat.wants_idle_only) {
            return Ok(None);
        }
        self.time_out_if_due(borrower, patience)?;
        let (started, seconds) = (clock::monotonic(), borrower.pass(patience));
        let waited_before = borrower.wait.as_ref().and_then(|wait| wait.seconds);
        let version = self.ledger(Ledger::version);
        borrower.is_refused = false;
        let timeout =
            if stack.with_stock_pop().is_some() { patience.timeout() } else { seconds.map(|whole| whole as f64) };
        let pop = |borrower: &mut Borrower| Ok(self.pop_custom(borrower, stack, timeout).map_err(catch));
        let popped = self.unless_nested_in_stack(borrower, (stack, &demand), pop)?;
        let is_refused = matches!(&popped, Err(Ok(error)) if is_refusal(error) && !borrower.has_failed_build);
        // It may have refused for a state that was over by then.
        let has_changed = is_refused && !borrower.is_refused && version != self.ledger(Ledger::version);
        if has_changed
            && self.ledger(|ledger| ledger.unclaimed_room(&demand) + ledger.count(Phase::Idle)) > self.poppers()
        {
            return Ok(None);
        }
        // A stack that refuses at once has not made anybody wait.
        if !is_refused {
            self.count_wait(borrower);
            borrower.begin_wait().seconds = waited_before;
            self.add_wait(borrower, seconds_between(started, clock::monotonic()));
        }
        match popped {
            Ok(popped) => {
                self.change(|ledger| ledger.issue(&mut borrower.permit));
                self.lend_if_healthy(borrower, popped)
            }
            Err(error) => {
                let thrown = self.count_failed_pop(borrower, error?, is_refused);
                self.fall_back(borrower, thrown)
            }
        }
    }

    fn count_failed_pop(&self, borrower: &mut Borrower, error: Object, is_refusal: bool) -> Thrown {
        if borrower.is_refused || borrower.has_failed_build {
            return rethrow(error);
        }
        if is_timeout(&error) {
            return self.time_out(borrower, rethrow(error));
        }
        if is_refusal {
            borrower.is_refused = true;
            self.change(Ledger::turn_away);
        }
        rethrow(error)
    }

    /// Userland has called a native `pop()`, which found nothing. The caller waits in the queue, and
    /// builds for itself if it is woken for a free slot.
    fn stand_in_for_pop(&self, borrower: &mut Borrower, timeout: Option<f64>) -> Outcome<Connection> {
        let is_for_pool = borrower.compat.popping == Popping::Yes;
        self.count_as(borrower, Popping::No);
        let (stack, patience) = (self.stack()?, borrower.patience_behind(whole_seconds(timeout)));
        let queue = stack.with_queue().filter(|_| !borrower.compat.is_housekeeper);
        let queue = queue.ok_or_else(|| refuse(Refusal::EmptyStack))?;
        loop {
            let found = match self
                .still_ready(borrower.built.as_ref())
                .filter(|(_, key)| self.place_in_stack(*key).is_none())
            {
                Some((built, _)) => Some(built),
                None if self.ledger(|ledger| ledger.holds(&borrower.permit)) => queue.try_pop()?,
                None => None,
            };
            if let Some(connection) = found {
                return if is_for_pool { Ok(connection) } else { self.confirm_loan(borrower, connection) };
            }
            let may_build = self.ledger(|ledger| ledger.holds(&borrower.permit)) && !self.reclaim_leaked(borrower)?;
            if may_build && matches!(self.admit(borrower, true)?, Step::Build(_)) {
                borrower.compat.is_inside_stack = true;
                let built = self.call_create_connection(borrower);
                (borrower.compat.is_inside_stack, borrower.compat.has_built) = (false, false);
                built?;
            } else {
                let bounded = self.bounded_for_host(borrower, patience)?;
                if self.wait_in_queue(borrower, queue, bounded)? {
                    self.change(|ledger| ledger.issue(&mut borrower.permit));
                }
            }
        }
    }
}
