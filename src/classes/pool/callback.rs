//! `withConnection()`.

use super::borrower::Borrower;
use super::class::{ABSTRACT_POOL, DROP_CONNECTION, GET_CONNECTION};
use super::{AnyPool, Pool};
use crate::classes::connection::Connection;
use crate::classes::exceptions::refuse;
use crate::engine::{Loan, Reason, Refusal};
use crate::zend::{Outcome, Value, finally};

impl Pool {
    pub(super) fn with_connection(&self, callback: &Value) -> Outcome<Value> {
        let (connection, loan) = self.borrow_connected(Borrower::default)?;
        let result = callback.call_from(&ABSTRACT_POOL, &[(&connection).into()]);
        match (result, loan) {
            // The callback may have released it, and somebody else may have it by now.
            (result, Some(loan)) if !self.is_current(loan) => result,
            (Ok(value), _) => self.end_loan(&connection, loan).map(|()| value),
            (Err(thrown), Some(loan)) => Err(self.evict_after(thrown, &connection, loan.key, Reason::Error)),
            (failed, None) => finally(failed, || self.run(&DROP_CONNECTION, &[connection.into()])),
        }
    }

    /// There is no loan for a connection that an override has made up.
    pub(super) fn borrow_connected(&self, borrower: impl FnOnce() -> Borrower) -> Outcome<(Connection, Option<Loan>)> {
        let warm = self.is_stock(&GET_CONNECTION).then(|| self.borrow_warm(false)).flatten();
        if let Some((connection, loan)) = &warm
            && connection
                .is_connected()
                .map_err(|thrown| self.evict_after(thrown, connection, loan.key, Reason::Error))?
        {
            return Ok(warm.map(|(connection, loan)| (connection, Some(loan))).expect("matched above"));
        }
        self.notice_fork()?;
        let borrower = Borrower { will_connect: true, lent: warm, ..borrower() };
        let connection = self.serve_borrower(borrower, |borrower| self.borrow_until_connected(borrower))?;
        let loan = self.loan_of(&connection);
        Ok((connection, loan))
    }

    fn borrow_until_connected(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        let mut unconnected = borrower.lent.clone().map(|(connection, _)| connection);
        loop {
            let is_unconnected = unconnected.is_some();
            let connection = unconnected.take().map_or_else(|| self.call_get_connection(borrower), Ok)?;
            let Some(loan) = self.loan_of(&connection) else {
                let connected = connection.is_connected().and_then(|is| if is { Ok(()) } else { connection.connect() });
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

    /// Releases. If an override throws before it gets that far, nobody else would.
    pub(super) fn end_loan(&self, connection: &Connection, loan: Option<Loan>) -> Outcome {
        AnyPool::of(self).release(connection).map_err(|thrown| match loan.filter(|loan| self.is_current(*loan)) {
            Some(loan) => self.evict_after(thrown, connection, loan.key, Reason::Error),
            None => thrown,
        })
    }
}
