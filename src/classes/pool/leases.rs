//! The pool's side of a `Lease`, whose destructor must never suspend.

use super::Pool;
use super::class::DROP_CONNECTION;
use super::reset::LoanEnd;
use crate::classes::connection::{Connection, RESET};
use crate::classes::options::{DRIVER_TIMEOUT, ON_RESET};
use crate::classes::stack::{Stack, without_suspending};
use crate::drivers::coroutines::is_in_coroutine;
use crate::engine::{Key, Loan, Reason};
use crate::exceptions::report_uncaught;
use crate::peers::COROUTINE;
use crate::zend::frames::current_task;
use crate::zend::{Callback, Object, Outcome, finally, for_all, request};

impl Pool {
    pub fn begin_lease(&self, loan: Loan) {
        self.details(loan.key, |details| details.is_leased = true);
    }

    pub fn is_leased(&self, key: Key) -> bool {
        self.loan_at(key).is_some() && self.slot(key, |slot| slot.details.is_leased) == Some(true)
    }

    pub fn end_lease(&self, connection: &Connection, loan: Option<Loan>, end: LoanEnd, must_drop: bool) -> Outcome {
        finally(self.end_leased_loan(connection, loan, end, must_drop), || self.tell_of_closing())
    }

    fn end_leased_loan(&self, connection: &Connection, loan: Option<Loan>, end: LoanEnd, must_drop: bool) -> Outcome {
        if loan.is_some_and(|loan| !self.is_current(loan)) {
            return Ok(());
        }
        if let Some(loan) = loan {
            if end == LoanEnd::Failed && (must_drop || !self.may_outlive_error(loan.key)?) {
                return self.evict(connection, loan.key, Reason::Error);
            }
            self.details(loan.key, |details| (details.loan_end, details.is_leased) = (end, false));
        }
        // The pool may be garbage too, and then nobody would close the connection later.
        if !(must_drop || self.is_destructed() || connection.is_destructed()) {
            return self.end_loan(connection, loan);
        }
        let dropped = self.run(&DROP_CONNECTION, &[connection.into()]);
        self.evict_if_still_lent(dropped, connection, loan)
    }

    /// Runs `end` for a lease that is being destroyed: here if that cannot suspend, and otherwise in a task.
    pub fn end_destroyed_lease(
        &self,
        (lease, connection, loan): (&Object, &Connection, Option<Loan>),
        end: impl Fn(&Object) -> Outcome + Clone + 'static,
    ) -> Outcome {
        let Some(loan) = loan.filter(|loan| self.is_current(*loan)) else {
            return without_suspending(lease, end);
        };
        if is_in_coroutine()? {
            return self.with_releaser(connection, loan.key, || without_suspending(lease, end));
        }
        // Its reset may work only in a coroutine, and there will be no more.
        let is_from_a_task = self.slot(loan.key, |slot| slot.details.borrower) != Some(Some(current_task()));
        if request::is_shutting_down() && is_from_a_task && COROUTINE.loaded().is_some() {
            request::keep(connection.clone().into());
            return Ok(());
        }
        let stack = self.stored_stack();
        match stack.as_ref().and_then(Stack::with_queue).filter(|_| !request::is_shutting_down()) {
            Some(queue) if queue.is_in_task()? && self.may_suspend_at_release(connection, loan.key)? => {
                self.data()
                    .destroyed_leases
                    .borrow_mut()
                    .push(Callback::new(lease, move |lease, _| end(lease))?.into());
                self.data().warm_until.set(0);
                let run = |pool: &Object, _: &[_]| pool.as_native().map_or(Ok(()), Self::end_destroyed_leases);
                let task = Callback::new(self, move |pool, all| run(pool, all).or_else(report_uncaught))?;
                self.with_releaser(connection, loan.key, || queue.spawn_when_possible(task))
            }
            _ => end(lease),
        }
    }

    /// Under Fibers, the drivers of the ready-made connections never do.
    fn may_suspend_at_release(&self, connection: &Connection, key: Key) -> Outcome<bool> {
        let options = self.options()?;
        Ok(match connection.ready_made() {
            Some((_, this)) => {
                !this.is_stock(&RESET) || !options.is_null(&ON_RESET)? || options.number(&DRIVER_TIMEOUT)? > 0.0
            }
            None => self.is_resettable(key)? || self.is_worn_out(connection)? || self.is_shut_down(),
        })
    }

    /// Their task may not have had its turn when the pool is next called.
    fn end_destroyed_leases(&self) -> Outcome {
        let next = || self.data().destroyed_leases.borrow_mut().pop();
        for_all(std::iter::from_fn(next), |end| end.call_closure(&[]).map(drop))
    }

    /// Takes back the connections that have come free without a call of the pool's.
    pub(super) fn take_back_unreported(&self) -> Outcome {
        self.end_destroyed_leases()?;
        self.take_back_unheld_and_serve()
    }
}
