//! `transaction()`. It returns only if the server has committed the work.

use super::errors::unmasked;
use super::link;
use super::session::Driver;
use crate::classes::abstract_connection::ABSTRACT_CONNECTION;
use crate::classes::connection::Stock;
use crate::classes::exceptions::POOL_EXCEPTION;
use crate::zend::declare::ERROR;
use crate::zend::{Object, Outcome, Thrown, Value, finally};

/// Each step throws if it fails, whatever the driver's error mode.
pub trait Transactional {
    /// Leaves alone a transaction that is open already.
    fn begin(&self, handle: &Object) -> Outcome;

    fn commit(&self, handle: &Object) -> Outcome;

    /// Does nothing if there is no transaction.
    fn roll_back(&self, handle: &Object) -> Outcome;
}

pub fn run(this: &Stock, work: &Value) -> Outcome<Value> {
    let session = link::borrow(this)?;
    let (handle, era) = (&session.handle, link::era(this));
    let sql: &dyn Transactional = match &session.driver {
        Driver::Pdo(dialect) => dialect,
        Driver::Mysqli(setup) => setup,
        Driver::Redis(_) => return Err(ERROR.throw("Redis has no transaction()")),
    };
    session.refuse_if_out_of_reach()?;
    sql.begin(handle).map_err(unmasked)?;
    // After a release, what is open on the session is the next borrower's.
    let is_ours = || link::era(this) == era;
    let committed = work.call_from(&ABSTRACT_CONNECTION, &[handle.into()]).and_then(|result| match is_ours() {
        true => sql.commit(handle).map_err(unmasked).map(|()| result),
        false => Err(POOL_EXCEPTION
            .throw("transaction() cannot commit: the connection was released, reset, closed or forked meanwhile.")),
    });
    match committed {
        Err(_) if is_ours() => finally(committed, || sql.roll_back(handle).map_err(unmasked)),
        _ => committed,
    }
}

pub fn already_open() -> Thrown {
    POOL_EXCEPTION.throw("transaction() cannot be nested: a transaction is already open on this connection.")
}

pub fn ended_early() -> Thrown {
    POOL_EXCEPTION.throw(
        "transaction() cannot commit: the transaction ended inside the callback, by a commit, a rollback, DDL or \
         an error that was caught.",
    )
}
