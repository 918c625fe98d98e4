//! A transaction on a ready-made connection. It returns only if the server has committed the work.

use super::opening;
use crate::connection::NativeConnection;
use crate::connection::link::{Link, Open};
use crate::drivers::errors::{forgive, unmasked};
use crate::drivers::transaction::{Mode, Transactional};
use crate::exceptions::POOL_EXCEPTION;
use crate::zend::declare::ERROR;
use crate::zend::{Object, Outcome, Value, finally, is_unfinished_generator};

/// A session, as it was when a transaction or a savepoint began.
pub struct Begun<'a> {
    this: &'a NativeConnection,
    open: Open,
    generation: u64,
}

impl<'a> Begun<'a> {
    pub fn on(this: &'a NativeConnection) -> Outcome<Self> {
        let open = opening::borrow(this)?;
        if open.driver().transactions.is_none() {
            return Err(ERROR.throw("Redis has no transaction()"));
        }
        open.refuse_if_out_of_reach().map(|()| Self { this, open, generation: Link::of(this).generation.get() })
    }

    pub fn handle(&self) -> &Object {
        &self.open.handle
    }

    pub fn sql(&self) -> &dyn Transactional {
        self.open.driver().transactions.as_deref().expect("`on` has checked")
    }

    /// After a release, what is open on the session is the next borrower's.
    pub fn is_ours(&self) -> bool {
        Link::of(self.this).is_connected(self.this) && Link::of(self.this).generation.get() == self.generation
    }

    /// Whether work that has returned this may be committed.
    pub fn accept(&self, result: Value) -> Outcome<Value> {
        if !self.is_ours() {
            return Err(POOL_EXCEPTION.throw(
                "transaction() cannot commit: the connection was released, reset, closed or forked meanwhile.",
            ));
        }
        if result.as_object().is_some_and(is_unfinished_generator) {
            return Err(POOL_EXCEPTION.throw(
                "The work of transaction() cannot be a generator, whose code would run only after the commit. Loop over \
                 it inside the work.",
            ));
        }
        Ok(result)
    }

    /// A connection's `transaction()`.
    pub fn run(&self, work: impl FnOnce() -> Outcome<Value>) -> Outcome<Value> {
        self.sql().begin(self.handle()).map_err(unmasked)?;
        self.commit_or_roll_back(work(), |_| Ok(()))
    }

    /// The same for `Database`. `note_commit` runs as soon as that is certain.
    pub fn run_as(
        &self,
        mode: Mode,
        work: impl FnOnce() -> Outcome<Value>,
        note_commit: impl FnOnce(),
    ) -> Outcome<Value> {
        let (sql, handle, driver) = (self.sql(), self.handle(), self.open.driver());
        let undo = sql.begin_as(handle, mode, driver.condition().commits_each_statement).map_err(unmasked)?;
        driver.expect_read_only(mode.is_read_only);
        self.commit_or_roll_back(work(), |has_committed| {
            has_committed.then(note_commit);
            driver.expect_read_only(false);
            // A session on which this fails is broken, and its release will find that.
            undo.map_or(Ok(()), |undo| forgive(sql.exec(handle, undo)).map(drop))
        })
    }

    /// `ended` runs only once the transaction is known to be over, and is told whether it has committed.
    fn commit_or_roll_back(&self, result: Outcome<Value>, ended: impl FnOnce(bool) -> Outcome) -> Outcome<Value> {
        let (sql, handle) = (self.sql(), self.handle());
        match result.and_then(|it| self.accept(it)).and_then(|it| sql.commit(handle).map_err(unmasked).map(|()| it)) {
            Ok(result) => ended(true).map(|()| result),
            failed if self.is_ours() => {
                finally(failed, || sql.roll_back(handle).map_err(unmasked).and_then(|_| ended(false)))
            }
            failed => failed,
        }
    }
}
