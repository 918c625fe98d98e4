//! The steps that a subclass can override. Each runs natively unless it is overridden. Then the override runs, and may or
//! may not call the parent.

use crate::connection::Connection;
use crate::pool::borrow::{Borrow, Reentry};
use crate::pool::members::*;
use crate::pool::store::Popping;
use crate::stack::{self, NativeStack};
use crate::zend::clock::Moment;
use crate::zend::declare::Signature;
use crate::zend::{Outcome, Value};

impl Borrow<'_> {
    pub(in crate::pool::borrow) fn call_get_connection(&mut self) -> Outcome<Connection> {
        let pool = self.pool;
        if pool.is_stock(&GET_CONNECTION) {
            return self.begin_steps();
        }
        self.inherit();
        self.paused_as(Reentry::Borrow, || pool.call_for_object(&GET_CONNECTION, &[])).map(Connection::new)
    }

    pub(in crate::pool::borrow) fn call_clear_expired_and_pop(&mut self) -> Outcome<Option<Connection>> {
        let (pool, is_stock) = (self.pool, self.pool.is_stock(&CLEAR_EXPIRED_AND_POP));
        // The stock method asks the stack for its count, so asking the stock count() adds nothing.
        if !(is_stock && pool.is_stock(&COUNT)) && pool.store().call_count()? == 0 {
            return Ok(None);
        }
        if is_stock {
            return self.clear_expired_and_pop();
        }
        let found = self.paused_as(Reentry::Step, || pool.call(&CLEAR_EXPIRED_AND_POP, &[]))?;
        found.into_object().map(|found| self.confirm_loan(Connection::new(found))).transpose()
    }

    pub(in crate::pool::borrow) fn call_create_and_pop(&mut self) -> Outcome<Connection> {
        if self.pool.is_stock(&CREATE_AND_POP) { self.create_and_pop() } else { self.get_through(&CREATE_AND_POP, &[]) }
    }

    pub(in crate::pool::borrow) fn call_create_connection(&mut self) -> Outcome {
        let pool = self.pool;
        match pool.is_stock(&CREATE_CONNECTION) {
            true => self.create_connection().map(drop),
            false => self.paused_as(Reentry::Step, || pool.run(&CREATE_CONNECTION, &[])),
        }
    }

    pub(in crate::pool::borrow) fn call_pop_after_build(&mut self) -> Outcome<Connection> {
        if self.pool.is_stock(&POP) { self.pop(None) } else { self.pop_through_override(None) }
    }

    pub(in crate::pool::borrow) fn call_pop_to_wait(&mut self) -> Outcome<Connection> {
        let patience = self.patience()?;
        if self.pool.is_stock(&POP) || self.state.never_waits {
            return self.wait_for_connection(patience);
        }
        self.progress().is_at_last_step = true;
        let seconds = self.pass_seconds(patience);
        let popped = self.pop_through_override(seconds);
        popped.or_else(|thrown| self.fall_back(thrown)?.map_or_else(|| self.wait_for_connection(patience), Ok))
    }

    pub(in crate::pool::borrow) fn call_pop_preprocess(&self, lent: Connection, now: Moment) -> Outcome<Connection> {
        match self.pool.is_stock(&POP_PREPROCESS) {
            true => lent.mark_borrowed(now).map(|()| lent),
            false => self.pool.call_for_object(&POP_PREPROCESS, &[lent.into()]).map(Connection::new),
        }
    }

    /// Lends an idle connection that an override has hidden from the second step.
    pub(in crate::pool::borrow) fn lend_overlooked(&mut self, queue: &NativeStack) -> Outcome<Option<Connection>> {
        while self.has_permit()
            && let Some(idle) = stack::try_pop(queue)?
        {
            if let Some(connection) = self.lend_if_healthy(idle)? {
                return Ok(Some(connection));
            }
        }
        Ok(None)
    }

    fn pop_through_override(&mut self, seconds: Option<i64>) -> Outcome<Connection> {
        self.count_as(Popping::Possibly);
        let popped = self.get_through(&POP, seconds.map(Value::from).as_slice());
        self.count_as(Popping::No);
        popped
    }

    fn get_through(&mut self, method: &Signature, arguments: &[Value]) -> Outcome<Connection> {
        let pool = self.pool;
        let connection = self.paused_as(Reentry::Step, || pool.call_for_object(method, arguments))?;
        self.confirm_loan(Connection::new(connection))
    }
}
