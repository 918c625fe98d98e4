//! Handing a connection to its borrower.

use super::Borrow;
use super::building::connects_by_itself;
use super::state::Built;
use crate::connection::Connection;
use crate::engine::{Key, Phase, Reason};
use crate::pool::hand::{Health, InHand};
use crate::zend::clock::Moment;
use crate::zend::{Outcome, check, discard, finally};

impl Borrow<'_> {
    /// For a connection that came out of the stack. One that is not fit to lend is evicted.
    pub(super) fn lend_if_healthy(&mut self, connection: Connection) -> Outcome<Option<Connection>> {
        if let Some(built) = self.state.built.as_mut()
            && self.pool.books().key_of(&connection) == Some(built.key)
            && self.pool.in_hand(&connection, built.key).set_stacked_while_ready(false)
        {
            built.connection = Some(connection);
            return self.lend_built();
        }
        match self.claim(&connection)? {
            Some(key) => self.check_and_lend(connection, key),
            None => discard(connection).map(|()| None),
        }
    }

    /// For a connection that it has claimed.
    pub(super) fn check_and_lend(&mut self, connection: Connection, key: Key) -> Outcome<Option<Connection>> {
        let (pool, hand) = (self.pool, self.pool.in_hand(&connection, key));
        let lacks_connect = || Ok(connects_by_itself(pool)? && !connection.is_connected()?);
        let lent = match self.find_fault(&hand)? {
            None if hand.phase() == Some(Phase::Overdue) => self.move_on().map(|()| None),
            None if hand.or_evict(lacks_connect())? => match self.connect(hand) {
                Ok(true) => return self.lend(connection, key),
                Ok(false) => Ok(None),
                Err(thrown) => self.fall_back(thrown),
            },
            None => return self.lend(connection, key),
            Some(reason) => self.pass_over(hand, reason).map(|()| None),
        }?;
        discard(connection).map(|()| lent)
    }

    /// Why the connection must not be lent. If a check throws, the connection is evicted. A ping that
    /// hangs finds no fault, but leaves the slot overdue.
    fn find_fault(&mut self, hand: &InHand) -> Outcome<Option<Reason>> {
        match hand.or_evict(hand.health())? {
            Health::Good => Ok(None),
            Health::Expired(reason) => Ok(Some(reason)),
            Health::Unknown { wants_ping } => match self.limit().and_then(|limit| hand.check(limit, wants_ping)) {
                Ok(is_alive) => Ok((is_alive == Some(false)).then_some(Reason::PingFailed)),
                Err(thrown) => Err(self.paused_for(|| hand.evict_after(thrown, Reason::PingFailed))),
            },
        }
    }

    /// Lends the connection that was built for this caller, if it still has one. It needs no check.
    pub(super) fn lend_built(&mut self) -> Outcome<Option<Connection>> {
        if let Some(other) = self.collect_built()? {
            return Ok(Some(other));
        }
        let built = self.state.built.take();
        match self.if_still_ready(built.as_ref()) {
            Some((connection, key)) => self.lend(connection, key),
            None => Ok(None),
        }
    }

    /// `None` if the connection was dropped or retired while it was being checked.
    pub(super) fn lend(&mut self, connection: Connection, key: Key) -> Outcome<Option<Connection>> {
        let now = Moment::now();
        if let Some(reason) = self.record_loan(&connection, key, now)? {
            self.pass_over(self.pool.in_hand(&connection, key), reason)?;
            return discard(connection).map(|()| None);
        }
        // With an exception pending, PHP would destroy the connection instead of returning it.
        let prepared = self.call_pop_preprocess(connection, now).and_then(|prepared| check().map(|()| prepared))?;
        // An override may have forked.
        Ok(self.pool.books().phase(key).map(|_| prepared))
    }

    /// Evicts a connection that it had claimed, and keeps the permit.
    pub(super) fn pass_over(&mut self, hand: InHand, reason: Reason) -> Outcome {
        let limited = self.limit().map(drop);
        finally(limited, || self.paused_for(|| hand.evict_and_log(reason)))?;
        self.move_on()
    }

    /// The connection, if it is still kept for its borrower.
    pub(super) fn if_still_ready(&self, built: Option<&Built>) -> Option<(Connection, Key)> {
        let key = built.map(|built| built.key).filter(|key| self.pool.books().phase(*key) == Some(Phase::Ready))?;
        Some((built?.connection.clone().or_else(|| self.pool.books().connection_at(key))?, key))
    }

    /// One that was built for it earlier, and that it has not used, becomes idle.
    pub(super) fn replace_built(&mut self, built: Option<Built>) -> Outcome {
        let (pool, unused) = (self.pool, std::mem::replace(&mut self.state.built, built));
        let Some((connection, key)) = self.if_still_ready(unused.as_ref()) else { return Ok(()) };
        let is_full = pool.stored_stack().is_some_and(|stack| pool.store().would_overwrite(&stack));
        let hand = pool.in_hand(&connection, key);
        if is_full && !pool.books().is_stacked(key) { hand.evict(Reason::StackFull) } else { hand.put_back() }
    }
}
