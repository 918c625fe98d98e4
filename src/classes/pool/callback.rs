//! `withConnection()`.

use super::class::{ABSTRACT_POOL, DROP_CONNECTION};
use super::{AnyPool, Pool};
use crate::classes::connection::Connection;
use crate::engine::{Loan, Reason};
use crate::zend::{Outcome, Value, finally};

impl Pool {
    pub(super) fn with_connection(&self, callback: &Value) -> Outcome<Value> {
        let connection = self.call_get_connection()?;
        let loan = self.loan_of(&connection);
        let result =
            connection.ensure_connected().and_then(|()| callback.call_from(&ABSTRACT_POOL, &[(&connection).into()]));
        match (result, loan) {
            // The callback may have released it, and somebody else may have it by now.
            (result, Some(loan)) if !self.is_current(loan) => result,
            (Ok(value), _) => self.end_loan(&connection, loan).map(|()| value),
            (Err(thrown), Some(loan)) => Err(self.evict_after(thrown, &connection, loan.key, Reason::Error)),
            (failed, None) => finally(failed, || self.run(&DROP_CONNECTION, &[connection.into()])),
        }
    }

    /// `None` for a connection that an override has made up.
    pub(super) fn loan_of(&self, connection: &Connection) -> Option<Loan> {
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
