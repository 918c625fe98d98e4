//! Borrows that the pool connects, and sees to the end of: `withConnection()` and `Lease`.

use std::cell::Cell;

use super::borrower::{Borrower, Patience};
use super::class::{ABSTRACT_POOL, DROP_CONNECTION, GET_CONNECTION};
use super::reset::LoanEnd;
use super::{AnyPool, Pool};
use crate::classes::connection::{Connection, Membership};
use crate::classes::lease::Lease;
use crate::classes::options::DROP_ON_ERROR;
use crate::classes::stack::was_cancelled;
use crate::engine::{Key, Loan, Reason, Refusal};
use crate::exceptions::{catch_error, refuse};
use crate::os::fork;
use crate::zend::{Object, Outcome, Thrown, Value, finally, rethrow};

#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    /// In place of `waitTimeout`. Zero is no wait at all.
    pub timeout: Option<f64>,
    /// Is told whether an exception is the pool's own refusal.
    pub is_refused: Option<&'a Cell<bool>>,
}

impl Pool {
    pub(super) fn with_connection(&self, callback: &Value) -> Outcome<Value> {
        finally(self.lend_to(callback), || self.tell_of_closing())
    }

    fn lend_to(&self, callback: &Value) -> Outcome<Value> {
        let (connection, loan) = self.borrow_connected(Terms::default())?;
        let call = || callback.call_from(&ABSTRACT_POOL, &[(&connection).into()]);
        match (loan.map_or_else(call, |loan| self.as_holder(loan.key, call)), loan) {
            // The callback may have released it, and somebody else may have it by now.
            (result, Some(loan)) if !self.is_current(loan) => result,
            (Ok(value), _) => match value.as_object().filter(|object| object.is_unfinished_generator()) {
                Some(generator) => self.leave_loan_to(generator, &connection, loan),
                None => self.end_loan(&connection, loan),
            }
            .map(|()| value),
            (Err(thrown), Some(loan)) => Err(self.end_failed_loan(thrown, &connection, loan)),
            (failed, None) => finally(failed, || self.run(&DROP_CONNECTION, &[(&connection).into()])),
        }
    }

    /// A generator's code has yet to run.
    fn leave_loan_to(&self, generator: &Object, connection: &Connection, loan: Option<Loan>) -> Outcome {
        if let Some(loan) = loan {
            self.details(loan.key, |details| details.holder = None);
        }
        let lease = Lease::for_generator(self, connection, loan);
        self.evict_if_still_lent(lease.map(|lease| generator.keep_while_generating(lease.into())), connection, loan)
    }

    pub(super) fn may_outlive_error(&self, key: Key) -> Outcome<bool> {
        Ok(!self.options()?.flag(&DROP_ON_ERROR)? && self.is_resettable(key)? && !was_cancelled())
    }

    /// With `dropOnError` off, a connection that can be reset is given the chance.
    fn end_failed_loan(&self, thrown: Thrown, connection: &Connection, loan: Loan) -> Thrown {
        let released = catch_error(thrown).and_then(|error| {
            let may_stay = self.may_outlive_error(loan.key);
            finally(Err::<(), _>(rethrow(error)), || {
                if may_stay? && self.is_current(loan) {
                    self.details(loan.key, |details| details.loan_end = LoanEnd::Failed);
                    self.end_loan(connection, Some(loan))?;
                }
                Ok(())
            })
        });
        let thrown = released.expect_err("it began as an exception");
        if self.is_current(loan) { self.evict_after(thrown, connection, loan.key, Reason::Error) } else { thrown }
    }

    /// There is no loan for a connection that an override has made up.
    #[inline]
    pub fn borrow_connected(&self, terms: Terms) -> Outcome<(Connection, Option<Loan>)> {
        let warm = self.is_stock(&GET_CONNECTION).then(|| self.borrow_warm(false, &mut false)).flatten();
        let Some((connection, loan)) = warm else {
            return self.borrow_and_connect(terms, None);
        };
        match connection.is_connected() {
            Ok(true) if self.data().fork.is_current() => Ok((connection, Some(loan))),
            Ok(_) => self.borrow_and_connect(terms, Some((connection, loan))),
            Err(thrown) => Err(self.evict_after(thrown, &connection, loan.key, Reason::Error)),
        }
    }

    /// `lent` is what the warm path has found unconnected.
    fn borrow_and_connect(
        &self,
        terms: Terms,
        lent: Option<(Connection, Loan)>,
    ) -> Outcome<(Connection, Option<Loan>)> {
        self.notice_fork()?;
        // `isConnected()` may have forked.
        let lent = lent.filter(|(_, loan)| self.is_current(*loan));
        let never_waits = terms.timeout == Some(0.0);
        let patience = terms.timeout.filter(|_| !never_waits).map(|seconds| Patience::from_now(Some(seconds)));
        let borrower = Borrower { will_connect: true, lent, never_waits, patience, ..Borrower::default() };
        let connection = self.serve_borrower(borrower, |borrower| {
            let connection = self.borrow_until_connected(borrower);
            terms.is_refused.into_iter().for_each(|is_refused| is_refused.set(borrower.is_refused));
            connection
        })?;
        let loan = self.loan_of(&connection);
        Ok((connection, loan))
    }

    fn borrow_until_connected(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        let mut unconnected = borrower.lent.clone().map(|(connection, _)| connection);
        let mut fork = fork::count();
        loop {
            let is_unconnected = unconnected.is_some();
            let connection = unconnected.take().map_or_else(|| self.call_get_connection(borrower), Ok)?;
            let Some(loan) = self.loan_of(&connection) else {
                let is_connected = connection.is_connected();
                // An override may have forked after the pool lent it.
                self.forget_if_forked();
                if is_connected.is_ok() && connection.membership() == Membership::Disowned && fork != fork::count() {
                    fork = fork::count();
                    continue;
                }
                let connected = is_connected.and_then(|is| if is { Ok(()) } else { connection.connect() });
                let drop_it = |thrown| finally(Err(thrown), || self.run(&DROP_CONNECTION, &[(&connection).into()]));
                return connected.or_else(drop_it).map(|()| connection);
            };
            borrower.lent = Some((connection.clone(), loan));
            let connected = match !is_unconnected && connection.is_connected()? {
                true if borrower.is_build_unproven => self.prove_build(borrower).map(|()| true),
                true => Ok(true),
                false => self.connect_in_hand(borrower, &connection, loan.key),
            };
            match connected {
                Ok(true) if self.phase(loan.key).is_some() => return Ok(connection),
                Ok(_) => {}
                Err(thrown) => {
                    if let Some(other) = self.fall_back(borrower, thrown)? {
                        return Ok(other);
                    }
                }
            }
            if self.patience_of(borrower)?.has_run_out() {
                return Err(self.time_out(borrower, refuse(Refusal::TimedOut)));
            }
        }
    }

    fn loan_of(&self, connection: &Connection) -> Option<Loan> {
        self.loan_at(self.key_of(connection)?)
    }

    pub(super) fn end_loan(&self, connection: &Connection, loan: Option<Loan>) -> Outcome {
        self.evict_if_still_lent(AnyPool::of(self).release(connection), connection, loan)
    }

    /// If an override has thrown before it ended the loan, nobody else would end it.
    pub(super) fn evict_if_still_lent(&self, ended: Outcome, connection: &Connection, loan: Option<Loan>) -> Outcome {
        ended.map_err(|thrown| match loan.filter(|loan| self.is_current(*loan)) {
            Some(loan) => self.evict_after(thrown, connection, loan.key, Reason::Error),
            None => thrown,
        })
    }
}
