//! Handing a connection to its borrower.

use super::Pool;
use super::borrower::Borrower;
use crate::classes::connection::Connection;
use crate::classes::options::BORROW_TRACE_DEPTH;
use crate::engine::{Key, NEVER, Phase, Reason, Refusal};
use crate::exceptions::refuse;
use crate::os::clock;
use crate::zend::clock::Moment;
use crate::zend::{Outcome, check, finally};

impl Pool {
    /// For a connection that came out of the stack. One that is not fit to lend is evicted.
    pub(super) fn lend_if_healthy(
        &self,
        borrower: &mut Borrower,
        connection: Connection,
    ) -> Outcome<Option<Connection>> {
        if let Some(built) = borrower.built.as_mut()
            && self.key_of(&connection) == Some(built.key)
            && self.unstack_ready(built.key)
        {
            built.held = Some(connection);
            return self.lend_built(borrower);
        }
        let Some(key) = self.claim(borrower, &connection)? else {
            return Ok(None);
        };
        self.lend_unless(self.find_fault(borrower, &connection, key)?, borrower, connection, key)
    }

    /// For a connection that the borrower has claimed and checked.
    pub(super) fn lend_unless(
        &self,
        fault: Option<Reason>,
        borrower: &mut Borrower,
        connection: Connection,
        key: Key,
    ) -> Outcome<Option<Connection>> {
        match fault {
            None if self.phase(key) == Some(Phase::Overdue) => self.move_on(borrower).map(|()| None),
            None if self.lacks_connect(&connection, key)? => match self.connect_in_hand(borrower, &connection, key) {
                Ok(true) => self.lend(borrower, connection, key),
                Ok(false) => Ok(None),
                Err(thrown) => self.fall_back(borrower, thrown),
            },
            None => self.lend(borrower, connection, key),
            Some(reason) => self.pass_over(borrower, &connection, key, reason).map(|()| None),
        }
    }

    /// Lends the connection that was built for this caller, if it still has one. It needs no check.
    pub(super) fn lend_built(&self, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        if let Some(other) = self.fetch_built_from_stack(borrower)? {
            return Ok(Some(other));
        }
        match self.still_ready(borrower.built.take().as_ref()) {
            Some((connection, key)) => self.lend(borrower, connection, key),
            None => Ok(None),
        }
    }

    /// `None` if the connection was dropped or retired while it was being checked.
    pub(super) fn lend(
        &self,
        borrower: &mut Borrower,
        connection: Connection,
        key: Key,
    ) -> Outcome<Option<Connection>> {
        let now = Moment::now();
        if let Some(reason) = self.record_loan(borrower, &connection, key, now)? {
            return self.pass_over(borrower, &connection, key, reason).map(|()| None);
        }
        // With an exception pending, PHP would destroy the connection instead of returning it.
        let prepared = self.call_pop_preprocess(connection, now).and_then(|prepared| check().map(|()| prepared))?;
        // An override may have forked.
        Ok(self.phase(key).map(|_| prepared))
    }

    /// Says why not, if the connection must be dropped instead.
    pub(super) fn record_loan(
        &self,
        borrower: &mut Borrower,
        connection: &Connection,
        key: Key,
        now: Moment,
    ) -> Outcome<Option<Reason>> {
        let depth = self.options().and_then(|options| options.int(&BORROW_TRACE_DEPTH));
        let depth = depth.map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))?;
        let loan = self.change(|ledger| {
            let (loan, details) = ledger.lend(key, &mut borrower.permit)?;
            self.data().general_borrows.update(|count| count + 1);
            details.begin_loan(now.monotonic);
            details.site.record(self, depth);
            Ok(loan)
        });
        Ok(loan.map(|loan| borrower.lent = Some((connection.clone(), loan))).err())
    }

    /// Evicts a connection that the borrower had claimed. The borrower keeps its permit.
    pub(super) fn pass_over(
        &self,
        borrower: &mut Borrower,
        connection: &Connection,
        key: Key,
        reason: Reason,
    ) -> Outcome {
        let limited = self.limit_of(borrower).map(drop);
        finally(limited, || self.aside(borrower, || self.evict_and_log(connection, key, reason)))?;
        self.move_on(borrower)
    }

    fn move_on(&self, borrower: &mut Borrower) -> Outcome {
        self.change(|ledger| ledger.drop_claim(&mut borrower.permit));
        self.refuse_if_shut_down(borrower)?;
        match self.limit_of(borrower)? {
            limit if limit != NEVER && limit <= clock::monotonic() => {
                Err(self.time_out(borrower, refuse(Refusal::TimedOut)))
            }
            _ => Ok(()),
        }
    }
}
