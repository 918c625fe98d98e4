//! What a caller gets whose build has failed, or whom only a connection that is held back could serve.

use super::Borrow;
use crate::connection::Connection;
use crate::engine::{Key, NEVER, Obstacle, Phase, Slot};
use crate::exceptions::catch_error;
use crate::os::clock;
use crate::pool::books::Details;
use crate::pool::gates;
use crate::pool::holds::{self, Hold, LONGEST_HOLD};
use crate::runtime::task::TaskMark;
use crate::stack::{self, Stack};
use crate::zend::frames::current_task;
use crate::zend::{Outcome, Thrown, finally, for_all, rethrow};

impl Borrow<'_> {
    /// A failed build need not fail its borrower: an idle connection that is connected will do.
    /// `None` means: wait, and try again.
    pub(super) fn fall_back(&mut self, thrown: Thrown) -> Outcome<Option<Connection>> {
        if !std::mem::take(&mut self.state.has_failed_build) {
            return Err(thrown);
        }
        let (pool, error) = (self.pool, catch_error(thrown)?);
        let lent = self.lend_connected()?.map_or_else(|| self.lend_own_held(|_| true), |lent| Ok(Some(lent)))?;
        if lent.is_none() && !gates::is_in_grace(pool)? && !self.can_wait_for_borrowed()? {
            return Err(rethrow(error));
        }
        self.state.obstacle = Obstacle::Outage;
        self.paused_for(|| gates::outage::log_failed_build(pool, &error)).map(|()| lent)
    }

    /// The server may only be full. The breaker then spaces out the caller's further attempts.
    fn can_wait_for_borrowed(&mut self) -> Outcome<bool> {
        // It may have passed on what it borrowed itself, but it must not wait for ever on that chance.
        let (pool, task, has_time_out) = (self.pool, Some(current_task()), self.patience()?.deadline != NEVER);
        let is_anothers = |slot: &Slot<Details>| match slot.phase {
            Phase::Lent => slot.details.borrower != task || (has_time_out && slot.details.callback != task),
            phase => matches!(phase, Phase::Checking | Phase::Held),
        };
        Ok(!self.state.never_waits
            && gates::rules(pool)?.has_breaker()
            && pool.ledger(|ledger| ledger.slots().iter().any(|(_, slot)| is_anothers(slot)))
            && pool.stack()?.with_queue().map_or(Ok(false), stack::can_wait_here)?)
    }

    /// An idle connection that is not connected would only fail in the same way, so those are set aside.
    fn lend_connected(&mut self) -> Outcome<Option<Connection>> {
        // Meanwhile the caller has no use for room, and must not keep that from others too.
        self.end_permit();
        let (pool, mut aside) = (self.pool, Vec::new());
        let sorted = pool.books().each_in(Phase::Idle).try_for_each(|(connection, key)| {
            let hand = pool.in_hand(&connection, key);
            hand.begin_inspection();
            aside.push((connection.clone(), key));
            if connection.is_connected()? {
                aside.pop();
                hand.put_back()?;
            }
            Ok(())
        });
        let lent = sorted.and_then(|()| match pool.slots(|slots| slots.count(Phase::Idle)) {
            0 => Ok(None),
            _ => {
                self.get_permit();
                self.call_clear_expired_and_pop()
            }
        });
        finally(lent, || for_all(aside, |(connection, key)| pool.in_hand(&connection, key).put_back()))
    }

    /// For a caller that no other connection would serve as well.
    pub(super) fn lend_own_held(&mut self, is_wanted: fn(&Connection) -> bool) -> Outcome<Option<Connection>> {
        let held = self.pool.holds();
        if held.is_empty() || held.select(|hold| is_wanted(&hold.connection)).is_empty() {
            return Ok(None);
        }
        let task = TaskMark::current()?;
        let own = held.select(|hold| hold.releaser == task && is_wanted(&hold.connection)).pop();
        own.map_or(Ok(None), |(key, connection)| self.lend_held(connection, key, false))
    }

    /// For a caller that nothing else can serve. It gets back what it released itself, since it could
    /// not let go of that while it waits. A caller that cannot wait gets anybody's.
    pub(super) fn lend_any_held(&mut self) -> Outcome<Option<Connection>> {
        let (pool, held) = (self.pool, self.pool.holds());
        if held.is_empty() {
            return Ok(None);
        }
        let (stack, task, now) = (pool.stack()?, TaskMark::current()?, clock::monotonic());
        let has_waiters = stack.with_queue().is_some_and(|queue| queue.waiting() > 0);
        // A task that borrows in a loop must not keep the waiters out for ever.
        let is_fair = |hold: &Hold| !has_waiters || now - hold.since < LONGEST_HOLD || hold.connection.is_in_memory();
        let mut offered = held.select(|hold| hold.releaser == task && is_fair(hold));
        let can_wait = offered.is_empty() && can_wait(&stack, &task)?;
        if offered.is_empty() && !can_wait {
            // Its stack may be able to wait, where the pool cannot. Then it shares only what cannot be replaced.
            let is_alone = stack.native().is_some() || !task.is_in_fiber();
            offered = held.select(|hold| is_alone || hold.connection.is_in_memory());
        }
        let has_changed = match offered.pop() {
            Some((key, connection)) => match self.lend_held(connection, key, has_waiters)? {
                None => true,
                lent => return Ok(lent),
            },
            None => self.paused_for(|| holds::end_longest_hold(pool, if can_wait { LONGEST_HOLD } else { 0 }))?,
        };
        if has_changed {
            return self.get_without_waiting();
        }
        if self.state.obstacle == Obstacle::Full {
            self.state.obstacle = Obstacle::Held;
        }
        Ok(None)
    }

    fn lend_held(&mut self, connection: Connection, key: Key, has_waiters: bool) -> Outcome<Option<Connection>> {
        if !holds::end_hold_for_borrower(self.pool, key, has_waiters) {
            return Ok(None);
        }
        self.take_held_slot(key);
        self.check_and_lend(connection, key)
    }
}

/// Without a queue the pool can only sleep, which would stop every Fiber.
fn can_wait(stack: &Stack, task: &TaskMark) -> Outcome<bool> {
    match stack.with_queue() {
        Some(queue) => stack::can_wait_here(queue),
        None => Ok(stack.native().is_none() && task.is_in_coroutine()),
    }
}
