//! Each step runs natively unless a subclass overrides it. Then the override runs, and may or may not
//! call the parent.

use super::custom_stack::Popping;
use super::reentry::Errand;
use crate::classes::connection::{Connection, Membership};
use crate::classes::pool::Pool;
use crate::classes::pool::borrower::{Borrower, Patience};
use crate::classes::pool::class::*;
use crate::classes::stack::{NativeStack, SINGLE_STACK, whole_seconds};
use crate::engine::{Key, Phase, Refusal};
use crate::exceptions::refuse;
use crate::zend::clock::Moment;
use crate::zend::declare::Signature;
use crate::zend::{Object, Outcome, Value, finally};

impl Pool {
    pub(in crate::classes::pool) fn call_create_stack(&self) -> Outcome<Object> {
        if self.is_stock(&CREATE_STACK) {
            SINGLE_STACK.construct(&[])
        } else {
            self.call_for_object(&CREATE_STACK, &[])
        }
    }

    pub(in crate::classes::pool) fn call_get_connection(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        if self.is_stock(&GET_CONNECTION) {
            return self.get_connection_as(borrower);
        }
        self.inherit(borrower);
        self.on_errand(borrower, Errand::Borrow, || self.call_for_object(&GET_CONNECTION, &[])).map(Connection::new)
    }

    pub(in crate::classes::pool) fn call_count(&self) -> Outcome<i64> {
        if self.is_stock(&COUNT) { self.count() } else { self.call_for_int(&COUNT) }
    }

    pub(in crate::classes::pool) fn call_create(&self) -> Outcome<Connection> {
        match self.is_stock(&CREATE) && self.is_a(&CONNECTION_POOL) {
            true => self.run_builder(),
            false => self.call_for_object(&CREATE, &[]).map(Connection::new),
        }
    }

    pub(in crate::classes::pool) fn call_is_reach_max_uses(&self, connection: &Connection) -> Outcome<bool> {
        match self.is_stock(&IS_REACH_MAX_USES) {
            true => self.is_worn_out(connection),
            false => self.call_for_bool(&IS_REACH_MAX_USES, &[connection.into()]),
        }
    }

    pub(in crate::classes::pool) fn call_create_connection(&self, borrower: &mut Borrower) -> Outcome {
        match self.is_stock(&CREATE_CONNECTION) {
            true => self.create_connection(borrower).map(drop),
            false => self.on_errand(borrower, Errand::Step, || self.run(&CREATE_CONNECTION, &[])),
        }
    }

    pub(in crate::classes::pool) fn call_create_and_pop(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        match self.is_stock(&CREATE_AND_POP) {
            true => self.create_and_pop(borrower),
            false => self.borrow_through(borrower, &CREATE_AND_POP, &[]),
        }
    }

    pub(in crate::classes::pool) fn call_clear_expired_and_pop(
        &self,
        borrower: &mut Borrower,
    ) -> Outcome<Option<Connection>> {
        let is_stock = self.is_stock(&CLEAR_EXPIRED_AND_POP);
        // The stock method asks the stack for its count, so asking the stock count() adds nothing.
        if !(is_stock && self.is_stock(&COUNT)) && self.call_count()? == 0 {
            return Ok(None);
        }
        if is_stock {
            return self.clear_expired_and_pop(borrower);
        }
        let found = self.on_errand(borrower, Errand::Step, || self.call(&CLEAR_EXPIRED_AND_POP, &[]))?;
        found.into_object().map(|found| self.confirm_loan(borrower, Connection::new(found))).transpose()
    }

    /// After a build.
    pub(in crate::classes::pool) fn call_pop(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        if self.is_stock(&POP) { self.pop(borrower, None) } else { self.pop_through_override(borrower, None) }
    }

    /// The fourth step.
    pub(in crate::classes::pool) fn call_pop_to_wait(&self, borrower: &mut Borrower) -> Outcome<Connection> {
        let patience = self.patience_of(borrower)?;
        if self.is_stock(&POP) || borrower.never_waits {
            return self.wait_for_connection(borrower, patience);
        }
        borrower.compat.is_at_last_step = true;
        let seconds = borrower.pass(patience);
        let popped = self.pop_through_override(borrower, seconds);
        popped.or_else(|thrown| {
            self.fall_back(borrower, thrown)?.map_or_else(|| self.wait_for_connection(borrower, patience), Ok)
        })
    }

    fn pop_through_override(&self, borrower: &mut Borrower, seconds: Option<i64>) -> Outcome<Connection> {
        self.count_as(borrower, Popping::Possibly);
        let popped = self.borrow_through(borrower, &POP, seconds.map(Value::from).as_slice());
        self.count_as(borrower, Popping::No);
        popped
    }

    /// The protected `pop()`.
    pub(in crate::classes::pool) fn pop(&self, borrower: &mut Borrower, seconds: Option<i64>) -> Outcome<Connection> {
        self.count_as(borrower, Popping::No);
        let is_at_last_step = std::mem::take(&mut borrower.compat.is_at_last_step);
        let has_built = std::mem::take(&mut borrower.compat.has_built);
        if let Some(connection) = self.lend_built(borrower)? {
            return Ok(connection);
        }
        if has_built {
            // Its new connection went to somebody else, so it starts again.
            return self.get_connection(borrower);
        }
        // A subclass that calls this itself gets an idle connection as it is.
        while !is_at_last_step
            && self.try_for_permit(borrower)?
            && let Some(idle) = self.pop_idle(borrower, seconds.map(|seconds| seconds as f64))?
        {
            if let Some(key) = self.claim(borrower, &idle)?
                && let Some(connection) = self.lend(borrower, idle, key)?
            {
                return Ok(connection);
            }
        }
        let patience = borrower.patience_behind(seconds);
        borrower.compat.wants_idle_only = !is_at_last_step;
        self.wait_for_connection(borrower, patience)
    }

    fn try_for_permit(&self, borrower: &mut Borrower) -> Outcome<bool> {
        self.refuse_if_shut_down(borrower)?;
        let demand = self.demand(&self.stack()?)?;
        Ok(self.change(|ledger| ledger.try_issue(&mut borrower.permit, &demand)))
    }

    /// An override can hide an idle connection from the second step. The fourth still finds it.
    pub(in crate::classes::pool) fn lend_overlooked(
        &self,
        borrower: &mut Borrower,
        queue: &NativeStack,
    ) -> Outcome<Option<Connection>> {
        while self.ledger(|ledger| ledger.holds(&borrower.permit))
            && let Some(idle) = queue.try_pop()?
        {
            if let Some(connection) = self.lend_if_healthy(borrower, idle)? {
                return Ok(Some(connection));
            }
        }
        Ok(None)
    }

    fn borrow_through(&self, borrower: &mut Borrower, method: &Signature, arguments: &[Value]) -> Outcome<Connection> {
        let connection = self.on_errand(borrower, Errand::Step, || self.call_for_object(method, arguments))?;
        self.confirm_loan(borrower, Connection::new(connection))
    }

    pub(in crate::classes::pool) fn call_pop_preprocess(
        &self,
        connection: Connection,
        now: Moment,
    ) -> Outcome<Connection> {
        match self.is_stock(&POP_PREPROCESS) {
            true => connection.mark_borrowed(now).map(|()| connection),
            false => self.call_for_object(&POP_PREPROCESS, &[connection.into()]).map(Connection::new),
        }
    }

    /// The protected `popPreprocess()`.
    pub(in crate::classes::pool) fn pop_preprocess(
        &self,
        borrower: &mut Borrower,
        popped: &Connection,
    ) -> Outcome<Connection> {
        let connection = self.confirm_loan(borrower, popped.clone())?;
        if *connection == **popped {
            connection.mark_borrowed(Moment::now())?;
        }
        Ok(connection)
    }

    /// Records the loan of a connection that a subclass took from the stack by itself.
    pub(super) fn confirm_loan(&self, borrower: &mut Borrower, connection: Connection) -> Outcome<Connection> {
        let key = self.key_of(&connection);
        if !matches!(key.and_then(|key| self.phase(key)), Some(Phase::Idle | Phase::Ready)) {
            let is_lent = key.is_some_and(|key| self.loan_at(key).is_some());
            if is_lent
                || (key.is_none() && !matches!(connection.membership(), Membership::Disowned | Membership::Dropped))
            {
                return Ok(connection);
            }
            // A placeholder, or one that the pool is at work on. The stock steps take over.
            self.count_as(borrower, Popping::No);
            self.claim(borrower, &connection)?;
            let patience = self.patience_of(borrower)?;
            return self.wait_for_connection(borrower, patience);
        }
        let key = key.expect("it has a phase");
        match self.record_loan(borrower, &connection, key, Moment::now())? {
            Some(reason) => Err(self.evict_after(refuse(Refusal::ShutDown), &connection, key, reason)),
            None => Ok(connection),
        }
    }

    /// An override of `release()` kept a new connection from the pool, and may have pushed it.
    pub(in crate::classes::pool) fn finish_unreported_build(&self, key: Key) -> Outcome {
        if !self.change(|ledger| ledger.finish_build(key)) || self.phase(key) != Some(Phase::Ready) {
            return Ok(());
        }
        if self.held_by(&self.stack()?)? > self.ledger(|ledger| ledger.stacked()) {
            self.change(|ledger| ledger.stack_ready(key, true));
        }
        Ok(())
    }

    /// For a connection that is being evicted.
    pub(in crate::classes::pool) fn call_drop_connection(&self, connection: &Connection, key: Key) -> Outcome {
        if self.is_stock(&DROP_CONNECTION) {
            return self.disconnect(connection, key);
        }
        let called = self.run(&DROP_CONNECTION, &[connection.into()]);
        if self.phase(key) != Some(Phase::Evicting) {
            return called;
        }
        // It did not call the parent. It did the work itself, or threw first, or keeps the connection.
        let has_thrown = called.is_err();
        finally(called, || {
            let counted = self.total().map(drop);
            let place = self.place_in_stack(key);
            if self.change(|ledger| ledger.write_off(key)) {
                connection.set_membership(Membership::Dropped)?;
            } else if has_thrown || counted.is_err() {
                return finally(counted, || self.disconnect(connection, key));
            } else {
                self.change(|ledger| ledger.hand_over(key));
            }
            let removed = place.map_or(Ok(()), |place| self.unstack(connection, place));
            finally(removed, || self.serve_waiters())
        })
    }
}

impl Borrower {
    /// The whole seconds to give a userland `pop()`.
    pub(super) fn pass(&mut self, patience: Patience) -> Option<i64> {
        self.compat.passed.insert((whole_seconds(patience.timeout()), patience)).0
    }

    /// If userland passes the same seconds on, they still stand for the exact deadline.
    pub(super) fn patience_behind(&mut self, seconds: Option<i64>) -> Patience {
        match self.compat.passed.take() {
            Some((passed, patience)) if passed == seconds => patience,
            _ => Patience::from_now(seconds.map(|seconds| seconds as f64)),
        }
    }
}
