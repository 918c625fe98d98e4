//! Handing a connection to its borrower.

use super::state::Parts;
use super::visit::Visit;
use super::{POP_PREPROCESS, Pool};
use crate::classes::connection::{Accessors, Connection};
use crate::classes::exceptions::refuse;
use crate::classes::options::{BORROW_TRACE_DEPTH, Options};
use crate::engine::{Key, Phase, Reason, Refusal, Slot};
use crate::zend::clock::Moment;
use crate::zend::{Outcome, check};

impl Pool {
    /// For a connection that came out of the stack. One that is not fit to lend is dropped.
    #[inline(always)]
    pub(super) fn lend_if_healthy(
        &self,
        options: &Options,
        visit: &mut Visit,
        connection: Connection,
    ) -> Outcome<Option<Connection>> {
        let key = match self.claim_idle(visit, &connection) {
            Some(key) => key,
            None => match self.claim_unexpected(visit, &connection)? {
                Some(key) => key,
                None => return Ok(None),
            },
        };
        let (accessors, now) = (connection.resolve(), Moment::now());
        let fault = match self.find_fault(accessors, key, options, now)? {
            None => self.lend(options, visit, accessors, key, now.refreshed())?,
            fault => fault,
        };
        self.deliver(visit, connection, key, fault)
    }

    #[inline(never)]
    pub(super) fn lend_unchecked(
        &self,
        options: &Options,
        visit: &mut Visit,
        connection: Connection,
        key: Key,
    ) -> Outcome<Option<Connection>> {
        let fault = self.lend(options, visit, connection.resolve(), key, Moment::now())?;
        self.deliver(visit, connection, key, fault)
    }

    /// Fails with a reason if the connection was dropped or retired while it was being checked.
    #[inline(always)]
    fn lend(
        &self,
        options: &Options,
        visit: &mut Visit,
        connection: Accessors,
        key: Key,
        now: Moment,
    ) -> Outcome<Option<Reason>> {
        let lent = match self.record_loan(options, visit, key, now) {
            // With an exception pending, PHP would destroy the connection instead of returning it.
            Ok(None) if self.is_stock(&POP_PREPROCESS) => {
                connection.mark_borrowed(now).and_then(|()| check()).map(|()| None)
            }
            recorded => recorded,
        };
        lent.map_err(|thrown| self.discard_after(thrown, &connection, key, Reason::Error))
    }

    #[inline(always)]
    fn deliver(
        &self,
        visit: &mut Visit,
        connection: Connection,
        key: Key,
        fault: Option<Reason>,
    ) -> Outcome<Option<Connection>> {
        match fault {
            None if self.is_stock(&POP_PREPROCESS) => Ok(Some(connection)),
            None => self.lend_through_override(connection, key).map(Some),
            Some(reason) => self.reject(visit, connection, key, reason).map(|()| None),
        }
    }

    /// The borrower keeps its turn.
    #[cold]
    #[inline(never)]
    fn reject(&self, visit: &mut Visit, connection: Connection, key: Key, reason: Reason) -> Outcome {
        self.delegate(visit, || self.retire(&connection, key, reason))?;
        self.ledger(|ledger| ledger.drop_claim(&mut visit.turn));
        self.refuse_if_shut_down()
    }

    #[inline(never)]
    fn lend_through_override(&self, connection: Connection, key: Key) -> Outcome<Connection> {
        match self.call_for_object(&POP_PREPROCESS, &[(&connection).into()]) {
            Ok(prepared) => Ok(Connection::new(prepared)),
            Err(thrown) => Err(self.discard_after(thrown, &connection, key, Reason::Error)),
        }
    }

    pub(super) fn pop_preprocess(&self, visit: &mut Visit, connection: Connection) -> Outcome<Connection> {
        let connection = self.confirm_loan(visit, connection)?;
        connection.resolve().mark_borrowed(Moment::now()).map(|()| connection)
    }

    /// Records the loan of a connection that a subclass took from the stack by itself.
    #[inline(never)]
    pub(super) fn confirm_loan(&self, visit: &mut Visit, connection: Connection) -> Outcome<Connection> {
        if let Some(key) = self.key_of(&connection)
            && matches!(self.phase(key), Some(Phase::Idle | Phase::Ready))
        {
            let recorded = self.options().and_then(|options| self.record_loan(&options, visit, key, Moment::now()));
            if recorded.map_err(|thrown| self.discard_after(thrown, &connection, key, Reason::Error))?.is_some() {
                return Err(self.discard_after(refuse(Refusal::ShutDown), &connection, key, Reason::Shutdown));
            }
        }
        Ok(connection)
    }

    #[inline(always)]
    fn record_loan(&self, options: &Options, visit: &mut Visit, key: Key, now: Moment) -> Outcome<Option<Reason>> {
        let depth = options.int(&BORROW_TRACE_DEPTH)?;
        Ok(self.ledger(
            #[inline(always)]
            |ledger| match ledger.lend(key, &mut visit.turn) {
                Ok(note) => {
                    note.since = now.as_nanoseconds();
                    note.site.record(self, depth);
                    None
                }
                Err(fate) => Some(fate),
            },
        ))
    }

    /// Lends the connection that was built for this caller, if it still has one.
    pub(super) fn lend_ready(&self, parts: &Parts, visit: &mut Visit) -> Outcome<Option<Connection>> {
        let is_ready = |(_, key): &(Connection, Key)| self.phase(*key) == Some(Phase::Ready);
        let Some((connection, key)) = visit.ready.clone().filter(is_ready) else {
            return Ok(None);
        };
        if let Some(place) = self.place_in_stack(key) {
            if let Some(native) = parts.stack.transparent() {
                native.remove(&connection, place)?;
            } else if let Some(other) = self.pop_for_ready(parts, visit, key)? {
                return Ok(Some(other));
            }
        }
        let ready = visit.ready.take().filter(is_ready);
        ready.map_or(Ok(None), |(connection, key)| self.lend_unchecked(&parts.options, visit, connection, key))
    }

    /// Pops a custom stack until the new connection is out. An older one that comes first and is
    /// healthy is lent instead.
    fn pop_for_ready(&self, parts: &Parts, visit: &mut Visit, key: Key) -> Outcome<Option<Connection>> {
        while self.slot(key, Slot::is_stacked) == Some(true) {
            if let Some(other) = self.lend_if_healthy(&parts.options, visit, parts.stack.pop(None)?)? {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    #[inline(always)]
    pub(super) fn refuse_if_shut_down(&self) -> Outcome {
        if self.is_shut_down() { Err(refuse(Refusal::ShutDown)) } else { Ok(()) }
    }
}
