//! `getConnection()` and `withConnection()`, and the steps that lend a connection.

use super::visit::Visit;
use super::{ABSTRACT_POOL, AnyPool, CLEAR_EXPIRED_AND_POP, COUNT, CREATE_AND_POP, GET_CONNECTION};
use super::{DROP_CONNECTION, POP, POP_PREPROCESS, Pool};
use crate::classes::connection::Connection;
use crate::classes::exceptions::refuse;
use crate::classes::options::{MAX_SIZE, MIN_SIZE, WAIT_TIMEOUT};
use crate::classes::stack::{Stack, whole_seconds};
use crate::engine::{Key, Phase, Reason, Refusal, Slot};
use crate::zend::declare::Signature;
use crate::zend::{Outcome, Value, check, finally};

impl Pool {
    pub(super) fn get_connection(&self) -> Outcome<Connection> {
        self.visit(|visit| {
            self.refuse_if_shut_down()?;
            if self.admit(visit)?
                && let Some(connection) = self.borrow_without_waiting(visit)?
            {
                return Ok(connection);
            }
            // 4. Wait for one, or throw.
            self.give_up_turn(visit);
            self.refuse_if_queue_is_full()?;
            visit.patience = Some(self.options()?.number(&WAIT_TIMEOUT)?);
            self.step_pop(visit, visit.patience)
        })
    }

    /// The first three steps of `getConnection()`. A waiter takes them too when its turn comes.
    #[inline(always)]
    pub(super) fn borrow_without_waiting(&self, visit: &mut Visit) -> Outcome<Option<Connection>> {
        // 1. Below minSize, make a new one.
        if self.reserve_below(&MIN_SIZE, visit)? {
            return self.step_create_and_pop(visit).map(Some);
        }
        // 2. Take an idle one, and drop the expired on the way.
        if self.step_count()? != 0
            && let Some(connection) = self.step_clear_expired_and_pop(visit)?
        {
            return Ok(Some(connection));
        }
        // 3. Below maxSize, make a new one.
        if self.reserve_below(&MAX_SIZE, visit)? {
            return self.step_create_and_pop(visit).map(Some);
        }
        Ok(None)
    }

    pub(super) fn create_and_pop(&self, visit: &mut Visit) -> Outcome<Connection> {
        // A subclass can start here, and the new connection is still the caller's.
        self.ledger(|ledger| ledger.admit(&mut visit.turn));
        self.step_create_connection(visit)?;
        self.step_pop(visit, None)
    }

    #[inline(always)]
    pub(super) fn clear_expired_and_pop(&self, visit: &mut Visit) -> Outcome<Option<Connection>> {
        while let Some(idle) = self.take_idle(visit, None)? {
            if self.passes_checks(visit, &idle)? {
                return self.lend(visit, idle.connection, idle.key).map(Some);
            }
        }
        Ok(None)
    }

    pub(super) fn pop(&self, visit: &mut Visit, timeout: Option<f64>) -> Outcome<Connection> {
        if let Some(connection) = self.lend_ready(visit)? {
            return Ok(connection);
        }
        // A subclass that calls this itself gets an idle connection as it is.
        if visit.patience.is_none()
            && self.admit(visit)?
            && let Some(idle) = self.take_idle(visit, timeout)?
        {
            return self.lend(visit, idle.connection, idle.key);
        }
        self.give_up_turn(visit);
        self.wait_for_connection(visit, timeout)
    }

    /// Lends the connection that was built for this caller, if it still has one.
    fn lend_ready(&self, visit: &mut Visit) -> Outcome<Option<Connection>> {
        let Some((connection, key)) = visit.ready.clone() else {
            return Ok(None);
        };
        if self.phase(key) != Some(Phase::Ready) {
            return Ok(None);
        }
        if self.slot(key, Slot::is_stacked) == Some(true) {
            let stack = self.stack()?;
            if let Some(native) = stack.transparent() {
                native.remove(&connection, self.place_in_stack(key).unwrap_or_default())?;
            } else if let Some(other) = self.pop_for_ready(visit, &stack, key)? {
                return Ok(Some(other));
            }
        }
        if self.phase(key) != Some(Phase::Ready) {
            return Ok(None);
        }
        visit.ready = None;
        self.lend(visit, connection, key).map(Some)
    }

    /// Pops a custom stack until the new connection is out. An older one that comes first and is
    /// healthy is lent instead.
    fn pop_for_ready(&self, visit: &mut Visit, stack: &Stack, key: Key) -> Outcome<Option<Connection>> {
        let mut skips = None;
        while self.slot(key, Slot::is_stacked) == Some(true) {
            if let Some(idle) = self.claim(visit, stack.pop(None)?, &mut skips)?
                && self.passes_checks(visit, &idle)?
            {
                return self.lend(visit, idle.connection, idle.key).map(Some);
            }
        }
        Ok(None)
    }

    #[inline(always)]
    pub(super) fn lend(&self, visit: &mut Visit, connection: Connection, key: Key) -> Outcome<Connection> {
        let prepared = self.record_loan(visit, key).and_then(|()| {
            if self.is_stock(&POP_PREPROCESS) {
                connection.mark_borrowed(visit.now()).map(|()| None)
            } else {
                self.call_for_object(&POP_PREPROCESS, &[(&connection).into()]).map(Some)
            }
        });
        match prepared.and_then(|substitute| check().map(|()| substitute)) {
            Ok(substitute) => Ok(substitute.map_or(connection, Connection::new)),
            Err(thrown) => Err(self.discard_after(thrown, &connection, key, Reason::Error)),
        }
    }

    pub(super) fn pop_preprocess(&self, visit: &mut Visit, connection: Connection) -> Outcome<Connection> {
        self.confirm_loan(visit, &connection)?;
        connection.mark_borrowed(visit.now()).map(|()| connection)
    }

    /// Records the loan of a connection that a subclass took from the stack by itself.
    fn confirm_loan(&self, visit: &mut Visit, connection: &Connection) -> Outcome {
        match self.key_of(connection) {
            Some(key) if matches!(self.phase(key), Some(Phase::Idle | Phase::Ready)) => {
                self.ledger(|ledger| ledger.drop_claim(&mut visit.turn));
                self.record_loan(visit, key)
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub(super) fn refuse_if_shut_down(&self) -> Outcome {
        if self.is_shut_down() { Err(refuse(Refusal::ShutDown)) } else { Ok(()) }
    }

    pub(super) fn with_connection(&self, callback: &Value) -> Outcome<Value> {
        let connection = match self.is_stock(&GET_CONNECTION) {
            true => self.get_connection()?,
            false => Connection::new(self.call_for_object(&GET_CONNECTION, &[])?),
        };
        let key = self.key_of(&connection);
        let loan = || key.map(|key| self.slot(key, |slot| (slot.phase(), slot.stamp())));
        let ours = loan();
        let result = connection
            .ensure_connected()
            .and_then(|()| callback.call_from(ABSTRACT_POOL.require()?, &[(&connection).into()]));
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

    #[inline(always)]
    pub(super) fn step_count(&self) -> Outcome<i64> {
        if self.is_stock(&COUNT) { self.stack()?.count() } else { self.call_for_int(&COUNT) }
    }

    #[inline(never)]
    fn step_create_and_pop(&self, visit: &mut Visit) -> Outcome<Connection> {
        match self.is_stock(&CREATE_AND_POP) {
            true => self.create_and_pop(visit),
            false => self.borrow_through(visit, &CREATE_AND_POP, &[]),
        }
    }

    #[inline(always)]
    fn step_clear_expired_and_pop(&self, visit: &mut Visit) -> Outcome<Option<Connection>> {
        if self.is_stock(&CLEAR_EXPIRED_AND_POP) {
            return self.clear_expired_and_pop(visit);
        }
        let found = self.delegate(visit, || self.call(&CLEAR_EXPIRED_AND_POP, &[]))?;
        let found = found.into_object().map(Connection::new);
        found.iter().try_for_each(|connection| self.confirm_loan(visit, connection))?;
        Ok(found)
    }

    #[inline(never)]
    fn step_pop(&self, visit: &mut Visit, timeout: Option<f64>) -> Outcome<Connection> {
        match self.is_stock(&POP) {
            true => self.pop(visit, timeout),
            false => self.borrow_through(visit, &POP, whole_seconds(timeout).as_slice()),
        }
    }

    fn borrow_through(&self, visit: &mut Visit, method: &Signature, arguments: &[Value]) -> Outcome<Connection> {
        let connection = Connection::new(self.delegate(visit, || self.call_for_object(method, arguments))?);
        self.confirm_loan(visit, &connection).map(|()| connection)
    }
}
