//! The protected methods that a subclass can call by itself.

use crate::connection::{Connection, Membership};
use crate::engine::{Phase, Refusal};
use crate::exceptions::refuse;
use crate::pool::borrow::Borrow;
use crate::pool::store::Popping;
use crate::zend::Outcome;
use crate::zend::clock::Moment;

impl Borrow<'_> {
    pub fn pop(&mut self, seconds: Option<i64>) -> Outcome<Connection> {
        self.count_as(Popping::No);
        let is_at_last_step = std::mem::take(&mut self.progress().is_at_last_step);
        let has_built = std::mem::take(&mut self.state.has_built);
        if let Some(connection) = self.lend_built()? {
            return Ok(connection);
        }
        if has_built {
            // Its new connection went to somebody else, so it starts again.
            return self.take_steps();
        }
        // A subclass that calls this itself gets an idle connection as it is.
        while !is_at_last_step
            && self.try_for_permit()?
            && let Some(idle) = self.pop_idle(seconds.map(|seconds| seconds as f64))?
        {
            if let Some(key) = self.claim(&idle)?
                && let Some(connection) = self.lend(idle, key)?
            {
                return Ok(connection);
            }
        }
        let patience = self.patience_behind(seconds);
        self.progress().wants_idle_only = !is_at_last_step;
        self.wait_for_connection(patience)
    }

    pub fn pop_preprocess(&mut self, popped: &Connection) -> Outcome<Connection> {
        let connection = self.confirm_loan(popped.clone())?;
        if *connection == **popped {
            connection.mark_borrowed(Moment::now())?;
        }
        Ok(connection)
    }

    /// Records the loan of a connection that a subclass took from the stack by itself.
    pub(super) fn confirm_loan(&mut self, connection: Connection) -> Outcome<Connection> {
        let (pool, key) = (self.pool, self.pool.books().key_of(&connection));
        if let Some(key) = key.filter(|key| matches!(pool.books().phase(*key), Some(Phase::Idle | Phase::Ready))) {
            return match self.record_loan(&connection, key, Moment::now())? {
                Some(reason) => Err(pool.in_hand(&connection, key).evict_after(refuse(Refusal::ShutDown), reason)),
                None => Ok(connection),
            };
        }
        let is_lent = key.is_some_and(|key| pool.books().loan_at(key).is_some());
        if is_lent || (key.is_none() && !matches!(connection.membership(), Membership::Disowned | Membership::Dropped))
        {
            return Ok(connection);
        }
        // A placeholder, or one that the pool is at work on. The stock steps take over.
        self.count_as(Popping::No);
        self.claim(&connection)?;
        let patience = self.patience()?;
        self.wait_for_connection(patience)
    }
}
