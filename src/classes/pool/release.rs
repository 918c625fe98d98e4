//! `release()`: a connection comes back, to be stored or dropped.

use super::standing::Standing;
use super::state::Note;
use super::{IS_REACH_MAX_USES, Pool};
use crate::classes::connection::Connection;
use crate::classes::enums::State;
use crate::classes::exceptions::refuse;
use crate::classes::options::{MAX_SIZE, MAX_USES, PING_AFTER};
use crate::classes::stack::Stack;
use crate::engine::{Key, Phase, Reason, Refusal, Returned, Slot, Taken, Turn, is_worn_out};
use crate::zend::clock::Moment;
use crate::zend::{Outcome, catch};

impl Pool {
    pub(super) fn release(&self, connection: &Connection) -> Outcome {
        self.notice_fork()?;
        let key = match self.standing(connection)? {
            Standing::Member(key) => key,
            Standing::Stray => self.adopt_if_room(connection)?,
            Standing::Gone => return Ok(()),
            Standing::Foreign => return Err(refuse(Refusal::ForeignConnection)),
        };
        let returned = match self.ledger(|ledger| ledger.take_back(key)) {
            Some(returned) => returned,
            None if self.recover_popped(connection, key)? => Returned::FromBorrower,
            None => return Ok(()),
        };
        match self.accept(connection, key, returned) {
            Ok(None) => self.serve_queue(),
            Ok(Some(Reason::MaxUses)) => self.retire(connection, key, Reason::MaxUses),
            Ok(Some(reason)) => self.discard(connection, key, reason),
            Err(thrown) if self.phase(key) != Some(Phase::Checking) => Err(thrown),
            Err(thrown) => Err(self.discard_after(thrown, connection, key, Reason::Error)),
        }
    }

    /// Stores the connection, or says why it has to go.
    #[inline(always)]
    fn accept(&self, connection: &Connection, key: Key, returned: Returned) -> Outcome<Option<Reason>> {
        if self.step_is_worn_out(connection)? {
            return Ok(Some(Reason::MaxUses));
        }
        if connection.is_in(State::Abandoned)? {
            return Ok(Some(Reason::Abandoned));
        }
        let needs_reset = |slot: &Slot<Note>| slot.note.is_resettable && slot.fate().is_none();
        if returned == Returned::FromBorrower
            && self.slot(key, needs_reset) == Some(true)
            && let Some(reason) = self.reset(connection)?
        {
            return Ok(Some(reason));
        }
        connection.set_state(State::Inactive)?;

        let (stack, options) = (self.stack()?, self.options()?);
        if returned == Returned::NewForBorrower {
            // One that was retired while it was being built is lent once, or its borrower would fail.
            return match self.slot(key, Slot::fate).flatten() {
                None | Some(Reason::Retired) => self.keep_ready(connection, key, &stack).map(|()| None),
                fate => Ok(fate),
            };
        }
        let capacity = if stack.is_single() { 1 } else { options.int(&MAX_SIZE)? };
        if stack.supply()?.saturating_sub(self.data().stale.get()) >= capacity {
            return Ok(Some(Reason::StackFull));
        }
        if options.number(&PING_AFTER)? > 0.0 {
            self.note(key, |note| note.since = Moment::now().as_nanoseconds());
        }
        match self.ledger(|ledger| ledger.store(key)) {
            Ok(()) => self.push(connection, key, &stack).map(|()| None),
            Err(fate) => Ok(Some(fate)),
        }
    }

    /// Returns to the idle a connection that the pool itself was holding.
    pub(super) fn put_back(&self, connection: &Connection, key: Key) -> Outcome {
        let was_stacked = self.slot(key, Slot::is_stacked) == Some(true);
        match self.ledger(|ledger| ledger.store(key)) {
            Ok(()) if was_stacked => Ok(()),
            Ok(()) => self.push(connection, key, &self.stack()?),
            Err(fate) => self.discard(connection, key, fate),
        }
    }

    /// For a connection that the ledger already has as stacked: a waiter may get it during the call.
    #[inline(always)]
    pub(super) fn push(&self, connection: &Connection, key: Key, stack: &Stack) -> Outcome {
        match stack.push(connection) {
            Ok(place) => {
                self.note(key, |note| note.place = place);
                Ok(())
            }
            Err(thrown) if matches!(self.phase(key), Some(Phase::Idle | Phase::Ready)) => {
                Err(self.discard_after(thrown, connection, key, Reason::Error))
            }
            Err(thrown) => Err(thrown),
        }
    }

    #[inline(never)]
    fn reset(&self, connection: &Connection) -> Outcome<Option<Reason>> {
        let Err(thrown) = connection.reset() else {
            return Ok(connection.is_in(State::Abandoned)?.then_some(Reason::Abandoned));
        };
        self.log_error("Error while resetting connection", &catch(thrown)?)?;
        Ok(Some(Reason::ResetFailed))
    }

    #[inline(always)]
    fn step_is_worn_out(&self, connection: &Connection) -> Outcome<bool> {
        match self.is_stock(&IS_REACH_MAX_USES) {
            true => self.is_worn_out(connection),
            false => self.call_for_bool(&IS_REACH_MAX_USES, &[connection.into()]),
        }
    }

    #[inline(always)]
    pub(super) fn is_worn_out(&self, connection: &Connection) -> Outcome<bool> {
        Ok(is_worn_out(connection.uses()?, self.options()?.int(&MAX_USES)?))
    }

    /// A stray that would take the pool past `maxSize` is adopted only to be dropped.
    #[cold]
    fn adopt_if_room(&self, connection: &Connection) -> Outcome<Key> {
        let (before, max_size) = (self.total()?, self.options()?.int(&MAX_SIZE)?);
        let key = self.adopt(connection)?;
        self.ledger(|ledger| {
            if ledger.total() > before.max(max_size) {
                ledger.doom(key, Reason::StackFull);
            } else if ledger.is_shut_down() {
                ledger.doom(key, Reason::Shutdown);
            }
        });
        Ok(key)
    }

    /// Tells a repeated release from that of a connection which userland popped behind the pool's
    /// back, and takes the latter back.
    #[cold]
    fn recover_popped(&self, connection: &Connection, key: Key) -> Outcome<bool> {
        if self.phase(key) != Some(Phase::Idle) {
            return Ok(false);
        }
        let stack = self.stack()?;
        let is_out = match stack.transparent() {
            Some(native) => !native.contains(connection, self.place_in_stack(key).unwrap_or_default())?,
            None => connection.is_in(State::Active)? && stack.supply()? < self.ledger(|ledger| ledger.stacked()),
        };
        Ok(is_out && self.ledger(|ledger| ledger.take(key, &mut Turn::default())) != Taken::Unavailable)
    }
}
