//! Waiting inside a `pop()` that userland has written or called.

use super::popping::is_refusal;
use crate::connection::Connection;
use crate::engine::{Admission, Capacity, Phase, Refusal, Slots, seconds_between};
use crate::exceptions::{is_timeout, refuse};
use crate::os::clock;
use crate::pool::borrow::{Borrow, Patience};
use crate::pool::store::Popping;
use crate::pool::{leaks, queue};
use crate::stack::{self, NativeStack, whole_seconds};
use crate::zend::{Object, Outcome, Thrown, catch, rethrow};

impl Borrow<'_> {
    /// Leaves the waiting to a stack that has no queue of ours, or a `pop()` of its own. One that cannot wait throws.
    pub(in crate::pool::borrow) fn wait_in_stack(&mut self, patience: Patience) -> Outcome<Option<Connection>> {
        let (pool, stack) = (self.pool, &self.pool.stack()?);
        self.pass_permit_on()?;
        self.refuse_if_shut_down()?;
        // A slot may have come free while userland ran, and no placeholder would tell of that.
        let demand = queue::demand(pool, stack)?;
        let room = || pool.ledger(|ledger| Capacity(ledger).unclaimed_room(&demand));
        let has_room = room() > demand.ahead && demand.waiting.unwrap_or(0) == 0;
        if has_room && !std::mem::take(&mut self.progress().wants_idle_only) {
            return Ok(None);
        }
        self.time_out_if_due(patience)?;
        let (started, seconds) = (clock::monotonic(), self.pass_seconds(patience));
        let (waited_before, version) = (self.state.seconds_waited(), pool.slots(Slots::version));
        self.state.is_refused = false;
        let timeout = if stack.with_stock_pop().is_some() { patience.timeout() } else { seconds.map(|it| it as f64) };
        let pop = |borrow: &mut Self| Ok(borrow.pop_custom(stack, timeout).map_err(catch));
        // A stock stack that cannot wait has a refusal of its own.
        let can_wait = stack.native().is_none_or(NativeStack::can_wait);
        let popped = self.unless_deadlocked(|| can_wait && room() <= 0, pop)?;
        let is_refused = matches!(&popped, Err(Ok(error)) if is_refusal(error) && !self.state.has_failed_build);
        // It may have refused for a state that was over by then.
        let has_changed = is_refused && !self.state.is_refused && version != pool.slots(Slots::version);
        if has_changed && room() + pool.slots(|slots| slots.count(Phase::Idle)) > pool.store().poppers() {
            return Ok(None);
        }
        // A stack that refuses at once has not made anybody wait.
        if !is_refused {
            self.count_wait();
            let waited = seconds_between(started, clock::monotonic());
            self.state.begin_wait().seconds = waited_before + waited;
        }
        match popped {
            Ok(popped) => {
                self.get_permit();
                self.lend_if_healthy(popped)
            }
            Err(error) => {
                let thrown = self.count_failed_pop(error?, is_refused);
                self.fall_back(thrown)
            }
        }
    }

    fn count_failed_pop(&mut self, error: Object, is_refusal: bool) -> Thrown {
        if self.state.is_refused || self.state.has_failed_build {
            return rethrow(error);
        }
        if is_timeout(&error) {
            return self.count_time_out(rethrow(error));
        }
        if is_refusal {
            self.state.is_refused = true;
            self.pool.books().count(|counters| counters.rejected += 1);
        }
        rethrow(error)
    }

    /// Userland has called a native `pop()`, which found nothing. The caller waits in the queue, and
    /// builds for itself if it is woken for a free slot.
    pub fn stand_in_for_pop(&mut self, timeout: Option<f64>) -> Outcome<Connection> {
        let (pool, is_for_pool) = (self.pool, self.progress().popping == Popping::Yes);
        self.count_as(Popping::No);
        // The pool passes no time-out to a `pop()` that it expects not to wait.
        let patience = match is_for_pool && timeout.is_none() && self.progress().passed.is_none() {
            true => self.patience()?,
            false => self.patience_behind(whole_seconds(timeout)),
        };
        let stack = pool.stack()?;
        let queue = stack.with_queue().filter(|_| !self.state.is_housekeeper);
        let queue = queue.ok_or_else(|| refuse(Refusal::EmptyStack))?;
        loop {
            let built =
                self.if_still_ready(self.state.built.as_ref()).filter(|(_, key)| !pool.books().is_stacked(*key));
            let found = match built {
                Some((built, _)) => Some(built),
                None if self.has_permit() => stack::try_pop(queue)?,
                None => None,
            };
            if let Some(connection) = found {
                return if is_for_pool { Ok(connection) } else { self.confirm_loan(connection) };
            }
            if self.has_permit() && !leaks::reclaim_leaked(self)? && matches!(self.admit(true)?, Admission::Build(_)) {
                self.progress().is_inside_stack = true;
                let built = self.call_create_connection();
                (self.progress().is_inside_stack, self.state.has_built) = (false, false);
                built?;
            } else {
                let bounded = self.bounded_for_host(patience)?;
                if self.wait_in_queue(queue, bounded)? {
                    self.get_permit();
                }
            }
        }
    }
}
