//! `getConnection()` and `withConnection()`: the order in which a borrower tries things.

use super::state::Parts;
use super::visit::Visit;
use super::{ABSTRACT_POOL, AnyPool, CLEAR_EXPIRED_AND_POP, COUNT, CREATE_AND_POP, GET_CONNECTION};
use super::{DROP_CONNECTION, POP, Pool};
use crate::classes::connection::Connection;
use crate::classes::options::{MAX_SIZE, MIN_SIZE, WAIT_TIMEOUT};
use crate::classes::stack::whole_seconds;
use crate::engine::Reason;
use crate::zend::declare::Signature;
use crate::zend::{Outcome, Value, finally};

impl Pool {
    #[inline(always)]
    pub(super) fn get_connection(&self) -> Outcome<Connection> {
        self.visit_to_borrow(
            #[inline(always)]
            |visit| {
                let parts = self.parts()?;
                if self.admit(&parts, visit)?
                    && let Some(connection) = self.borrow_without_waiting(&parts, visit)?
                {
                    return Ok(connection);
                }
                // 4. Wait for one, or throw.
                self.wait_or_refuse(&parts, visit)
            },
        )
    }

    /// The first three steps of `getConnection()`. A waiter takes them too when its turn comes.
    #[inline(always)]
    pub(super) fn borrow_without_waiting(&self, parts: &Parts, visit: &mut Visit) -> Outcome<Option<Connection>> {
        // 1. Below minSize, make a new one.
        if self.reserve_below(&MIN_SIZE, parts, visit)? {
            return self.step_create_and_pop(visit).map(Some);
        }
        // 2. Take an idle one, and drop the expired on the way.
        if let Some(connection) = self.step_clear_expired_and_pop(parts, visit)? {
            return Ok(Some(connection));
        }
        // 3. Below maxSize, make a new one.
        if self.reserve_below(&MAX_SIZE, parts, visit)? {
            return self.step_create_and_pop(visit).map(Some);
        }
        Ok(None)
    }

    #[cold]
    #[inline(never)]
    fn wait_or_refuse(&self, parts: &Parts, visit: &mut Visit) -> Outcome<Connection> {
        if visit.turn.is_admitted() {
            self.give_up_turn(visit);
            self.serve_queue(parts)?;
        }
        self.refuse_if_queue_is_full(parts)?;
        visit.patience = Some(parts.options.number(&WAIT_TIMEOUT)?);
        self.step_pop(visit, visit.patience)
    }

    pub(super) fn create_and_pop(&self, visit: &mut Visit) -> Outcome<Connection> {
        // A subclass can start here, and the new connection is still the caller's.
        self.ledger(|ledger| ledger.admit(&mut visit.turn));
        self.step_create_connection(visit)?;
        self.step_pop(visit, None)
    }

    #[inline(always)]
    pub(super) fn clear_expired_and_pop(&self, parts: &Parts, visit: &mut Visit) -> Outcome<Option<Connection>> {
        while let Some(idle) = parts.stack.pop_if_any(None)? {
            if let Some(connection) = self.lend_if_healthy(&parts.options, visit, idle)? {
                return Ok(Some(connection));
            }
        }
        Ok(None)
    }

    pub(super) fn pop(&self, visit: &mut Visit, timeout: Option<f64>) -> Outcome<Connection> {
        let parts = self.parts()?;
        if let Some(connection) = self.lend_ready(&parts, visit)? {
            return Ok(connection);
        }
        // A subclass that calls this itself gets an idle connection as it is.
        while visit.patience.is_none()
            && self.admit(&parts, visit)?
            && let Some(idle) = parts.stack.pop_if_any(timeout)?
        {
            if let Some(key) = self.claim(visit, &idle)?
                && let Some(connection) = self.lend_unchecked(&parts.options, visit, idle, key)?
            {
                return Ok(connection);
            }
        }
        self.give_up_turn(visit);
        self.wait_for_connection(&parts, visit, timeout)
    }

    pub(super) fn with_connection(&self, callback: &Value) -> Outcome<Value> {
        let connection = match self.is_stock(&GET_CONNECTION) {
            true => self.get_connection()?,
            false => Connection::new(self.call_for_object(&GET_CONNECTION, &[])?),
        };
        let key = self.key_of(&connection);
        let loan = || key.map(|key| self.slot(key, |slot| (slot.phase(), slot.stamp())));
        let ours = loan();
        let result =
            connection.ensure_connected().and_then(|()| callback.call_from(&ABSTRACT_POOL, &[(&connection).into()]));
        // The callback may have released it, and somebody else may have it by now.
        if loan() != ours {
            return result;
        }
        match (result, key) {
            (Ok(value), _) => AnyPool::of(self).release(&connection).map(|()| value),
            (Err(thrown), Some(key)) => Err(self.discard_after(thrown, &connection, key, Reason::Error)),
            (failed, None) => finally(failed, || self.run(&DROP_CONNECTION, &[connection.into()])),
        }
    }

    pub(super) fn step_count(&self) -> Outcome<i64> {
        if self.is_stock(&COUNT) { self.stack()?.count() } else { self.call_for_int(&COUNT) }
    }

    #[cold]
    #[inline(never)]
    fn step_create_and_pop(&self, visit: &mut Visit) -> Outcome<Connection> {
        match self.is_stock(&CREATE_AND_POP) {
            true => self.create_and_pop(visit),
            false => self.borrow_through(visit, &CREATE_AND_POP, &[]),
        }
    }

    #[inline(always)]
    fn step_clear_expired_and_pop(&self, parts: &Parts, visit: &mut Visit) -> Outcome<Option<Connection>> {
        let is_stock = self.is_stock(&CLEAR_EXPIRED_AND_POP);
        // The stock method asks the stack for its count, so asking the stock count() adds nothing.
        if !(is_stock && self.is_stock(&COUNT)) && self.step_count()? == 0 {
            return Ok(None);
        }
        if is_stock {
            return self.clear_expired_and_pop(parts, visit);
        }
        let found = self.delegate(visit, || self.call(&CLEAR_EXPIRED_AND_POP, &[]))?;
        found.into_object().map(|found| self.confirm_loan(visit, Connection::new(found))).transpose()
    }

    fn step_pop(&self, visit: &mut Visit, timeout: Option<f64>) -> Outcome<Connection> {
        match self.is_stock(&POP) {
            true => self.pop(visit, timeout),
            false => self.borrow_through(visit, &POP, whole_seconds(timeout).as_slice()),
        }
    }

    fn borrow_through(&self, visit: &mut Visit, method: &Signature, arguments: &[Value]) -> Outcome<Connection> {
        let connection = self.delegate(visit, || self.call_for_object(method, arguments))?;
        self.confirm_loan(visit, Connection::new(connection))
    }
}
