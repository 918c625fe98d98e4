//! `getConnection()`: the manual's four steps. A method that begins with `call_` goes through any override.

use super::waiting::{Waited, wait_warm};
use super::{Borrow, Patience, Reentry, State};
use crate::connection::Connection;
use crate::engine::{Admission, FirstSteps, Key, take_first_steps};
use crate::pool::{Pool, forks, queue, upkeep, warm};
use crate::zend::{Outcome, Thrown};

#[inline(always)]
pub fn get_connection(pool: &Pool) -> Outcome<Connection> {
    warm::borrow(pool, false).map_or_else(|| wait_or_take_steps(pool), |(connection, _)| Ok(connection))
}

#[inline(never)]
fn wait_or_take_steps(pool: &Pool) -> Outcome<Connection> {
    let borrow = match wait_warm(forks::enter(pool)?)? {
        Some(Waited::Lent(connection, _)) => return Ok(connection),
        Some(Waited::Woken(state)) => Borrow { pool, state: *state },
        None => {
            let mut borrow = Borrow::new(pool);
            pool.store().prefer_answered();
            if let Some((connection, key)) = warm::take_unchecked(pool, &mut borrow.state.permit) {
                return borrow.serve(|borrow| borrow.go_on_with(connection, key));
            }
            borrow
        }
    };
    // Once an override has its connection, a further call is another borrow.
    let is_served = |state: &State| state.lent.as_ref().is_some_and(|(_, loan)| pool.books().is_current(*loan));
    let is_own =
        |paused: &State, reentry| borrow.state.wait.is_none() && reentry == Reentry::Borrow && !is_served(paused);
    match pool.paused().unpause(is_own) {
        Some(paused) => Borrow::resume(pool, paused, Borrow::begin_steps),
        None => borrow.serve(Borrow::begin_steps),
    }
}

impl Borrow<'_> {
    /// The rest of the steps, for one that has taken an idle connection.
    fn go_on_with(&mut self, connection: Connection, key: Key) -> Outcome<Connection> {
        if let Some(connection) = self.check_and_lend(connection, key)? {
            return Ok(connection);
        }
        queue::follow_lifo(self.pool, &self.pool.stack()?)?;
        self.clear_expired_and_pop()?.map_or_else(|| self.take_steps(), Ok)
    }

    pub(super) fn begin_steps(&mut self) -> Outcome<Connection> {
        self.inherit();
        let built = if self.state.built.is_some() { self.lend_built()? } else { None };
        built.map_or_else(|| self.take_steps(), Ok)
    }

    /// A borrow from inside another would queue behind itself, so it gets the outer one's permit. The outer one keeps
    /// a permit for which a slot is reserved, because it is about to build there.
    pub(super) fn inherit(&mut self) {
        if let Some(mut outer) = self.pool.paused().unpause(|_, _| self.state.permit.is_empty()) {
            if self.pool.ledger(|ledger| ledger.reservation(&outer.0.permit)).is_none() {
                std::mem::swap(&mut self.state.permit, &mut outer.0.permit);
                std::mem::swap(&mut self.state.built, &mut outer.0.built);
            }
            let _none = self.pool.paused().pause(outer);
        }
    }

    pub(super) fn take_steps(&mut self) -> Outcome<Connection> {
        if let Some(connection) = self.get_without_waiting()? {
            return Ok(connection);
        }
        // The fourth step: wait for one, or throw.
        self.pass_permit_on()?;
        self.refuse_if_queue_is_full()?;
        self.call_pop_to_wait()
    }

    pub(super) fn wait_for_connection(&mut self, patience: Patience) -> Outcome<Connection> {
        loop {
            if let Some(connection) = self.wait_for_change(patience)? {
                return Ok(connection);
            }
            if let Some(connection) = self.get_without_waiting()? {
                return Ok(connection);
            }
        }
    }

    /// The first three steps. A waiter takes them too, each time that it is woken.
    pub(super) fn get_without_waiting(&mut self) -> Outcome<Option<Connection>> {
        upkeep::do_chores(self)?;
        // If a connection that this task released still holds a lock, any other connection would block on that.
        match self.lend_own_held(Connection::locks_others_out)? {
            None => take_first_steps(self),
            lent => Ok(lent),
        }
    }

    pub fn clear_expired_and_pop(&mut self) -> Outcome<Option<Connection>> {
        self.pool.store().prefer_answered();
        while let Some(idle) = self.pop_idle(None)? {
            if let Some(connection) = self.lend_if_healthy(idle)? {
                return Ok(Some(connection));
            }
        }
        Ok(None)
    }

    pub fn create_and_pop(&mut self) -> Outcome<Connection> {
        self.admit_again_if_forked()?;
        // A subclass can start here, and the new connection is still the caller's.
        self.get_permit();
        self.call_create_connection()?;
        self.call_pop_after_build()
    }
}

impl FirstSteps for Borrow<'_> {
    type Served = Connection;
    type Error = Thrown;

    fn admit(&mut self, has_looked: bool) -> Outcome<Admission> {
        Borrow::admit(self, has_looked)
    }

    fn take_idle(&mut self) -> Outcome<Option<Connection>> {
        self.call_clear_expired_and_pop()
    }

    fn build(&mut self) -> Outcome<Option<Connection>> {
        self.call_create_and_pop().map(Some).or_else(|thrown| self.fall_back(thrown))
    }

    fn find_other_way(&mut self) -> Outcome<Option<Connection>> {
        self.lend_any_held()
    }
}
