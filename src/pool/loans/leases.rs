//! The pool's side of a `Lease`, whose destructor must never suspend.

use super::Lent;
use crate::connection::RESET;
use crate::engine::{Key, Reason};
use crate::exceptions::report_uncaught;
use crate::options::{DRIVER_TIMEOUT, ON_RESET, RESET_SESSION};
use crate::peers::COROUTINE;
use crate::pool::books::LoanEnd;
use crate::pool::gates::outage;
use crate::pool::members::DROP_CONNECTION;
use crate::pool::queue::Wake;
use crate::pool::{hand, upkeep};
use crate::runtime::coroutine::{is_in_coroutine, without_suspending};
use crate::runtime::task::TaskMark;
use crate::stack::{self, Stack};
use crate::zend::frames::current_task;
use crate::zend::{Callback, Instance, Native, Outcome, finally, request};

impl Lent<'_> {
    pub fn begin_lease(self) {
        self.loan.and_then(|loan| self.pool.books().details(loan.key, |details| details.is_leased = true));
    }

    pub fn end_lease(self, end: LoanEnd, must_drop: bool) -> Outcome {
        finally(self.end_leased_loan(end, must_drop), || outage::tell_of_closing(self.pool))
    }

    fn end_leased_loan(self, end: LoanEnd, must_drop: bool) -> Outcome {
        let Self { pool, connection, loan } = self;
        if self.has_ended() {
            return Ok(());
        }
        if let Some(loan) = loan {
            if end == LoanEnd::Failed && (must_drop || !self.may_outlive_error(loan)?) {
                return pool.in_hand(connection, loan.key).evict(Reason::Error);
            }
            pool.books().details(loan.key, |details| (details.loan_end, details.is_leased) = (end, false));
        }
        // The pool may be garbage too, and then nobody would close the connection later.
        if !(must_drop || pool.is_destructed() || connection.is_destructed()) {
            return self.end(Wake::Later);
        }
        self.or_evict(pool.run(&DROP_CONNECTION, &[connection.into()]))
    }

    /// Runs `end` for a lease that is being destroyed: here if that cannot suspend, and otherwise in a task.
    pub fn end_destroyed_lease<T: Native>(
        self,
        lease: &Instance<T>,
        end: impl Fn(&Instance<T>) -> Outcome + Clone + 'static,
    ) -> Outcome {
        let Self { pool, connection, loan } = self;
        let Some(loan) = loan.filter(|_| !self.has_ended()) else {
            return without_suspending(lease, end);
        };
        if is_in_coroutine()? {
            return self.note_releaser(loan.key).and_then(|()| without_suspending(lease, end));
        }
        // Its reset may work only in a coroutine, and there will be no more.
        let is_from_a_task = pool.books().slot(loan.key, |slot| slot.details.borrower) != Some(Some(current_task()));
        if request::is_shutting_down() && is_from_a_task && COROUTINE.loaded().is_some() {
            request::keep(connection.clone().into());
            return Ok(());
        }
        let stack = pool.stored_stack();
        match stack.as_ref().and_then(Stack::with_queue).filter(|_| !request::is_shutting_down()) {
            Some(queue) if stack::is_in_task(queue)? && self.may_suspend_at_release(loan.key)? => {
                if pool.options()?.flag(&RESET_SESSION)? {
                    connection.expire_statements();
                }
                pool.chores().add_destroyed_lease(Callback::on(lease, end)?.into());
                let task = Callback::on(pool, |pool| report_uncaught(upkeep::take_back_unreported(pool)))?;
                self.note_releaser(loan.key).and_then(|()| stack::spawn_when_possible(queue, task))
            }
            _ => end(lease),
        }
    }

    /// Under Fibers, the drivers of the ready-made connections never do.
    fn may_suspend_at_release(self, key: Key) -> Outcome<bool> {
        let options = self.pool.options()?;
        Ok(match self.connection.ready_made() {
            Some(it) => !it.is_stock(&RESET) || !options.is_null(&ON_RESET)? || options.number(&DRIVER_TIMEOUT)? > 0.0,
            None => {
                self.pool.in_hand(self.connection, key).is_resettable()?
                    || hand::is_worn_out(self.pool, self.connection)?
                    || self.pool.books().is_shut_down()
            }
        })
    }

    /// Has this task count as the releaser, though another will release in its place.
    fn note_releaser(self, key: Key) -> Outcome {
        self.pool.holds().replace_releaser(key, self.connection.is_held().then(TaskMark::current).transpose()?);
        Ok(())
    }
}
