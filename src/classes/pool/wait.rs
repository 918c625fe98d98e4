//! A borrower's side of waiting.

use super::Pool;
use super::borrower::{Borrower, Patience, Wait};
use crate::classes::connection::Connection;
use crate::classes::stack::{NativeStack, Stack, sleep};
use crate::drivers::coroutines::is_in_coroutine;
use crate::engine::{NEVER, Nanos, Obstacle, Refusal, SECOND, Verdict, Want, seconds_between};
use crate::exceptions::refuse;
use crate::os::clock;
use crate::zend::{Outcome, Thrown, Value, finally};

/// Nothing wakes a sleeper when another task releases a connection.
const LONGEST_SLEEP: f64 = 0.02;

const LONGEST_WAIT_FOR_A_PLACE: Nanos = 30 * SECOND;

impl Pool {
    /// A caller waits for a permit and not for a connection, so a drop or a failed build ends its wait
    /// as a release does. It then builds for itself, and any error is its own.
    pub(super) fn wait_for_connection(&self, borrower: &mut Borrower, patience: Patience) -> Outcome<Connection> {
        loop {
            if let Some(connection) = self.wait_for_change(borrower, patience)? {
                return Ok(connection);
            }
            if let Some(connection) = self.borrow_without_waiting(borrower)? {
                return Ok(connection);
            }
        }
    }

    /// Returns when the steps are worth taking again, or with a connection that came meanwhile.
    fn wait_for_change(&self, borrower: &mut Borrower, patience: Patience) -> Outcome<Option<Connection>> {
        if self.reclaim_leaked(borrower)? {
            return Ok(None);
        }
        self.refuse_if_impatient(borrower)?;
        let (stack, bounded) = (self.stack()?, self.bounded_for_host(borrower, patience)?);
        let is_a_matter_of_time = borrower.obstacle != Obstacle::Full;
        let can_queue = |_: &&NativeStack| is_a_matter_of_time || stack.with_stock_pop().is_some();
        let queue = match stack.with_queue().filter(can_queue) {
            Some(queue) if !is_a_matter_of_time || self.task_of(borrower, queue)?.is_some() => queue,
            _ if is_a_matter_of_time => return self.sleep(borrower, bounded).map(|()| None),
            _ => return self.wait_in_stack(borrower, &stack, patience),
        };
        if stack.with_stock_pop().is_some()
            && let Some(connection) = self.lend_overlooked(borrower, queue)?
        {
            return Ok(Some(connection));
        }
        if !self.wait_in_queue(borrower, queue, bounded)? {
            return Ok(None);
        }
        if let Some(connection) = self.borrow_warm_after_wait(borrower) {
            return Ok(Some(connection));
        }
        self.change(|ledger| ledger.issue(&mut borrower.permit));
        self.reclaim_leaked(borrower).map(|_| None)
    }

    /// True with a grant, which must be turned into a permit before any PHP code runs.
    pub(super) fn wait_in_queue(
        &self,
        borrower: &mut Borrower,
        queue: &NativeStack,
        patience: Patience,
    ) -> Outcome<bool> {
        self.refuse_if_impatient(borrower)?;
        let task = self.task_of(borrower, queue)?.ok_or_else(|| self.refuse(borrower, Refusal::OutsideCoroutine))?;
        self.time_out_if_due(borrower, patience)?;
        self.refuse_if_shut_down(borrower)?;
        self.change(|ledger| ledger.give_up(&mut borrower.permit));
        let &mut Wait { arrival, granted_at, .. } = borrower.begin_wait();
        // If the last grant came to nothing and nothing has changed, so would the next.
        let is_news = granted_at != Some(self.ledger(|ledger| ledger.version()));
        let serve = |_| if is_news { self.serve_waiters() } else { self.watch_gates() };
        let wait = |borrower: &mut Borrower| {
            self.timed(borrower, || queue.wait(&task, Want::Permit { arrival }, patience.deadline, serve))
        };
        match self.unless_nested(borrower, queue, wait)? {
            Verdict::Granted => borrower.begin_wait().granted_at = Some(self.ledger(|ledger| ledger.version())),
            Verdict::TimedOut if patience.is_only_to_look => return self.look_while_waiting(borrower),
            Verdict::TimedOut => return Err(self.time_out(borrower, refuse(Refusal::TimedOut))),
            Verdict::Cancelled => return Err(refuse(Refusal::Cancelled)),
        }
        Ok(true)
    }

    fn look_while_waiting(&self, borrower: &mut Borrower) -> Outcome<bool> {
        let demand = self.demand(&self.stack()?)?;
        if self.ledger(|ledger| ledger.unclaimed_room(&demand)) > 0 && !self.is_breaker_open()? {
            return Err(self.time_out(borrower, refuse(Refusal::TimedOut)));
        }
        Ok(false)
    }

    /// A wait for a place never goes on for ever. One that begins as a wait for the pool's own
    /// connections may turn into that, so it is woken now and then to look.
    pub(super) fn bounded_for_host(&self, borrower: &mut Borrower, patience: Patience) -> Outcome<Patience> {
        if patience.deadline != NEVER || !self.is_host_wide() || !self.rules()?.has_host_limit() {
            return Ok(patience);
        }
        Ok(match borrower.obstacle {
            Obstacle::NoPlace => patience.until(borrower.begin_wait().arrival + LONGEST_WAIT_FOR_A_PLACE, false),
            _ => patience.until(clock::monotonic() + LONGEST_WAIT_FOR_A_PLACE, true),
        })
    }

    pub(super) fn refuse_if_impatient(&self, borrower: &mut Borrower) -> Outcome {
        if borrower.never_waits { Err(self.refuse(borrower, Refusal::NoneFree)) } else { Ok(()) }
    }

    fn task_of(&self, borrower: &mut Borrower, queue: &NativeStack) -> Outcome<Option<Value>> {
        let task = &mut borrower.begin_wait().task;
        if task.is_none() {
            *task = queue.current_task().inspect_err(|_| self.change(|ledger| ledger.turn_away()))?;
        }
        Ok(task.clone())
    }

    /// For a stack that cannot wait, when time may remove the obstacle.
    fn sleep(&self, borrower: &mut Borrower, patience: Patience) -> Outcome {
        self.step_aside(borrower)?;
        self.time_out_if_due(borrower, patience)?;
        let wait = borrower.begin_wait();
        if !std::mem::replace(&mut wait.is_sleeper, true) {
            self.data().sleepers.borrow_mut().push(wait.arrival);
        }
        self.watch_gates()?;
        self.have_others_yield()?;
        if borrower.obstacle == Obstacle::NoPlace && !is_in_coroutine()? {
            // It now goes first, so it may have no need to sleep.
            if self.block_with_own_places() {
                return self.watch_gates();
            }
            if self.completes_deadlock_on_host() {
                return Err(self.refuse(borrower, Refusal::NestedOnHost));
            }
        }
        let next_look = self.with_gates(&self.rules()?, borrower.arrival(), |gates| gates.next_look(true));
        let next_look = next_look.min(self.data().held.next_look());
        let seconds = seconds_between(clock::monotonic(), next_look.min(patience.deadline)).min(LONGEST_SLEEP);
        if self.timed(borrower, || sleep(seconds))? { Ok(()) } else { Err(refuse(Refusal::Cancelled)) }
    }

    pub(super) fn stop_sleeping(&self, borrower: &mut Borrower) {
        if let Some(wait) = borrower.wait.as_mut().filter(|wait| wait.is_sleeper) {
            wait.is_sleeper = false;
            self.stop_blocking();
            let mut sleepers = self.data().sleepers.borrow_mut();
            sleepers.iter().position(|arrival| *arrival == wait.arrival).map(|position| sleepers.remove(position));
        }
    }

    pub(super) fn waiting_count(&self, stack: &Stack) -> Outcome<i64> {
        Ok(stack.waiting_count()?.saturating_add(self.data().sleepers.borrow().len() as i64))
    }

    /// For a borrower that is about to go round again. A first wait always gets its chance.
    pub(super) fn time_out_if_due(&self, borrower: &mut Borrower, patience: Patience) -> Outcome {
        let has_tried = borrower.builds > 0 || borrower.wait.as_ref().is_some_and(|wait| wait.seconds.is_some());
        if has_tried && patience.has_run_out() {
            Err(self.time_out(borrower, refuse(Refusal::TimedOut)))
        } else {
            Ok(())
        }
    }

    /// Runs a suspension, and counts it as part of the borrower's one wait.
    pub(super) fn timed<T>(&self, borrower: &mut Borrower, suspension: impl FnOnce() -> T) -> T {
        self.count_wait(borrower);
        let started = clock::monotonic();
        let outcome = suspension();
        self.add_wait(borrower, seconds_between(started, clock::monotonic()));
        outcome
    }

    pub(super) fn count_wait(&self, borrower: &mut Borrower) {
        let seconds = &mut borrower.begin_wait().seconds;
        if seconds.is_none() {
            *seconds = Some(0.0);
            self.change(|ledger| ledger.begin_wait());
        }
    }

    pub(super) fn add_wait(&self, borrower: &mut Borrower, seconds: f64) {
        *borrower.begin_wait().seconds.get_or_insert_default() += seconds;
    }

    /// Counts and logs the time-out that has been thrown.
    pub(super) fn time_out(&self, borrower: &mut Borrower, thrown: Thrown) -> Thrown {
        borrower.is_refused = true;
        self.change(|ledger| ledger.time_out());
        let log = if borrower.obstacle == Obstacle::NoPlace { Self::log_timeout_for_place } else { Self::log_timeout };
        let Err(thrown) = finally::<std::convert::Infallible>(Err(thrown), || log(self));
        thrown
    }
}

impl Borrower {
    pub(super) fn arrival(&self) -> Option<Nanos> {
        self.wait.as_ref().map(|wait| wait.arrival)
    }

    pub(super) fn begin_wait(&mut self) -> &mut Wait {
        self.wait.get_or_insert_with(|| Wait {
            arrival: clock::monotonic(),
            task: None,
            granted_at: None,
            seconds: None,
            is_sleeper: false,
        })
    }
}
