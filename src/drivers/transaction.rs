//! The steps of `transaction()`.

use super::pdo;
use crate::enums::Isolation;
use crate::exceptions::POOL_EXCEPTION;
use crate::zend::{Object, Outcome, Thrown, finally};

#[derive(Clone, Copy)]
pub struct Mode {
    pub isolation: Option<Isolation>,
    pub is_read_only: bool,
}

impl Mode {
    /// `None` if it asks for nothing.
    pub(super) fn statement(self) -> Option<String> {
        let level = self.isolation.map(|level| match level {
            Isolation::ReadCommitted => "ISOLATION LEVEL READ COMMITTED",
            Isolation::RepeatableRead => "ISOLATION LEVEL REPEATABLE READ",
            Isolation::Serializable => "ISOLATION LEVEL SERIALIZABLE",
        });
        let parts: Vec<_> = level.into_iter().chain(self.is_read_only.then_some("READ ONLY")).collect();
        (!parts.is_empty()).then(|| format!("SET TRANSACTION {}", parts.join(", ")))
    }
}

/// Each step throws if it fails, whatever the driver's error mode and the server's settings.
pub trait Transactional {
    /// Leaves alone a transaction that is open already.
    fn begin(&self, handle: &Object) -> Outcome;

    /// Returns only if the server has committed.
    fn commit(&self, handle: &Object) -> Outcome;

    /// False if there is no transaction.
    fn roll_back(&self, handle: &Object) -> Outcome<bool>;

    fn exec(&self, handle: &Object, sql: &str) -> Outcome {
        pdo::throwing(handle, || pdo::exec(handle, sql))
    }

    /// Returns the SQL that must follow the transaction's end. The flag is that of the session's [`super::backend::Condition`].
    fn begin_as(&self, handle: &Object, mode: Mode, _commits_each_statement: bool) -> Outcome<Option<&'static str>> {
        self.begin_with(handle, mode.statement().as_deref()).map(|()| None)
    }

    /// If that first statement fails, no transaction is open.
    fn begin_with(&self, handle: &Object, first: Option<&str>) -> Outcome {
        self.begin(handle)?;
        let sent = first.map_or(Ok(()), |sql| self.exec(handle, sql));
        sent.or_else(|thrown| finally(Err(thrown), || self.roll_back(handle).map(drop)))
    }

    /// It also ends the savepoint.
    fn roll_back_to(&self, handle: &Object, savepoint: &str) -> Outcome {
        self.exec(handle, &format!("ROLLBACK TO SAVEPOINT {savepoint}; RELEASE SAVEPOINT {savepoint}"))
    }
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
