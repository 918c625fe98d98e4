//! The steps of `transaction()`.

use crate::exceptions::POOL_EXCEPTION;
use crate::zend::{Object, Outcome, Thrown};

/// Each step throws if it fails, whatever the driver's error mode and the server's settings.
pub trait Transactional {
    /// Leaves alone a transaction that is open already.
    fn begin(&self, handle: &Object) -> Outcome;

    /// Returns only if the server has committed.
    fn commit(&self, handle: &Object) -> Outcome;

    /// False if there is no transaction.
    fn roll_back(&self, handle: &Object) -> Outcome<bool>;
}

pub(super) fn already_open() -> Thrown {
    POOL_EXCEPTION.throw("transaction() cannot be nested: a transaction is already open on this connection.")
}

pub(super) fn ended_early() -> Thrown {
    POOL_EXCEPTION.throw(
        "transaction() cannot commit: the transaction ended inside the callback, by a commit, a rollback, DDL or \
         an error that was caught.",
    )
}
