//! A borrower's side of waiting.

use super::Pool;
use super::borrower::{Borrower, Patience, Wait};
use crate::classes::connection::Connection;
use crate::classes::exceptions::refuse;
use crate::classes::stack::NativeStack;
use crate::engine::{Refusal, Verdict, Want, seconds_between};
use crate::os::clock;
use crate::zend::{Outcome, Thrown, finally};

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
        let stack = self.stack()?;
        let Some(queue) = stack.with_stock_pop().filter(|native| native.can_wait()) else {
            return self.wait_in_stack(borrower, &stack, patience);
        };
        if let Some(connection) = self.lend_overlooked(borrower, queue)? {
            return Ok(Some(connection));
        }
        self.wait_in_queue(borrower, queue, patience)?;
        if let Some(connection) = self.borrow_warm_after_wait(borrower) {
            return Ok(Some(connection));
        }
        self.change(|ledger| ledger.issue(&mut borrower.permit));
        self.reclaim_leaked(borrower).map(|_| None)
    }

    /// Returns with a grant, which must be turned into a permit before any PHP code runs.
    pub(super) fn wait_in_queue(&self, borrower: &mut Borrower, queue: &NativeStack, patience: Patience) -> Outcome {
        let task = match borrower.begin_wait().task.clone() {
            Some(task) => task,
            None => match queue.current_task().inspect_err(|_| self.change(|ledger| ledger.turn_away()))? {
                Some(task) => borrower.begin_wait().task.insert(task).clone(),
                None => return Err(self.refuse(borrower, Refusal::OutsideCoroutine)),
            },
        };
        self.refuse_if_shut_down(borrower)?;
        self.change(|ledger| ledger.give_up(&mut borrower.permit));
        let &mut Wait { arrival, granted_at, .. } = borrower.begin_wait();
        // If the last grant came to nothing and nothing has changed, so would the next.
        let is_news = granted_at != Some(self.ledger(|ledger| ledger.version()));
        let serve = |_| if is_news { self.serve_waiters() } else { Ok(()) };
        match self.timed(borrower, || queue.wait(&task, Want::Permit { arrival }, patience.deadline, serve))? {
            Verdict::Granted => borrower.begin_wait().granted_at = Some(self.ledger(|ledger| ledger.version())),
            Verdict::TimedOut => return Err(self.time_out(borrower, refuse(Refusal::TimedOut))),
            Verdict::Cancelled => return Err(refuse(Refusal::Cancelled)),
        }
        Ok(())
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
        let Err(thrown) = finally::<std::convert::Infallible>(Err(thrown), || self.log_timeout());
        thrown
    }
}

impl Borrower {
    pub(super) fn begin_wait(&mut self) -> &mut Wait {
        self.wait.get_or_insert_with(|| Wait {
            arrival: clock::monotonic(),
            task: None,
            granted_at: None,
            seconds: None,
        })
    }
}
