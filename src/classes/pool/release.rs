//! `release()`: a connection comes back, to be stored or dropped.

use super::standing::Standing;
use super::state::Parts;
use super::{IS_REACH_MAX_USES, Pool};
use crate::classes::connection::{Accessors, Connection};
use crate::classes::enums::State;
use crate::classes::exceptions::refuse;
use crate::classes::options::{MAX_SIZE, MAX_USES, Options, PING_AFTER};
use crate::classes::stack::Stack;
use crate::engine::{Key, Phase, Place, Reason, Refusal, Returned, Slot, Turn, is_worn_out};
use crate::zend::clock::Moment;
use crate::zend::hint::{likely, unlikely};
use crate::zend::{Outcome, Thrown, catch};

impl Pool {
    #[inline(always)]
    pub(super) fn release(&self, connection: &Connection) -> Outcome {
        self.notice_fork()?;
        let parts = self.parts()?;
        let (key, returned) = match self.take_back(connection) {
            Some(loan) => loan,
            None => match self.take_back_unexpected(connection)? {
                Some(loan) => loan,
                None => return Ok(()),
            },
        };
        let stored = match self.judge(&parts, connection, returned, key) {
            Ok(None) if likely(returned != Returned::NewForBorrower) => self.store(key),
            Ok(None) => return self.keep_ready(connection, key, &parts.stack),
            Ok(Some(reason)) => Err(reason),
            Err(thrown) => return Err(self.discard_after(thrown, connection, key, Reason::Error)),
        };
        match stored {
            Ok(last_place) => self.push(connection, key, &parts.stack, last_place)?,
            Err(Reason::MaxUses) => return self.retire(connection, key, Reason::MaxUses),
            Err(reason) => return self.discard(connection, key, reason),
        }
        self.serve_queue(&parts)
    }

    /// Makes the slot idle, and returns where its connection last stood in the stack.
    #[inline(always)]
    fn store(&self, key: Key) -> Result<Place, Reason> {
        self.ledger(
            #[inline(always)]
            |ledger| ledger.store(key).map(|note| note.place),
        )
    }

    #[inline(always)]
    fn take_back(&self, connection: &Connection) -> Option<(Key, Returned)> {
        let key = connection.key()?;
        let returned = self.ledger(|ledger| ledger.take_back(key, |note| note.connection == connection.id()));
        Some((key, returned?))
    }

    /// `None` if the connection is not out, as on a second release.
    #[cold]
    #[inline(never)]
    fn take_back_unexpected(&self, connection: &Connection) -> Outcome<Option<(Key, Returned)>> {
        match self.standing(connection)? {
            Standing::Member(key) => Ok(self.recover_popped(connection, key)?.then_some((key, Returned::FromBorrower))),
            Standing::Stray => {
                let key = self.adopt_if_room(connection)?;
                Ok(self.ledger(|ledger| ledger.take_back(key, |_| true)).map(|returned| (key, returned)))
            }
            Standing::Gone => Ok(None),
            Standing::Foreign => Err(refuse(Refusal::ForeignConnection)),
        }
    }

    /// Makes the connection fit to be idle, or says why it has to go.
    #[inline(always)]
    fn judge(&self, parts: &Parts, connection: &Connection, returned: Returned, key: Key) -> Outcome<Option<Reason>> {
        let (Parts { options, stack }, connection) = (parts, connection.resolve());
        if unlikely(self.step_is_worn_out(options, connection)?) {
            return Ok(Some(Reason::MaxUses));
        }
        if unlikely(connection.is_in(State::Abandoned)?) {
            return Ok(Some(Reason::Abandoned));
        }
        if unlikely(self.data().has_resettables.get())
            && returned == Returned::FromBorrower
            && let Some(reason) = self.reset(&connection, key)?
        {
            return Ok(Some(reason));
        }
        connection.set_state(State::Inactive)?;

        if unlikely(returned == Returned::NewForBorrower) {
            return Ok(None);
        }
        if unlikely(stack.is_full(options.int(&MAX_SIZE)?, self.data().stale.get())?) {
            return Ok(Some(Reason::StackFull));
        }
        if unlikely(options.number(&PING_AFTER)? > 0.0) {
            self.note(key, |note| note.since = Moment::now().as_nanoseconds());
        }
        Ok(None)
    }

    /// Returns to the idle a connection that the pool itself was holding.
    pub(super) fn put_back(&self, connection: &Connection, key: Key) -> Outcome {
        let was_stacked = self.slot(key, Slot::is_stacked) == Some(true);
        match self.store(key) {
            Ok(_) if was_stacked => Ok(()),
            Ok(last_place) => self.push(connection, key, &self.stack()?, last_place),
            Err(fate) => self.discard(connection, key, fate),
        }
    }

    /// For a connection that the ledger already has as stacked: a waiter may get it during the call.
    #[inline(always)]
    pub(super) fn push(&self, connection: &Connection, key: Key, stack: &Stack, last_place: Place) -> Outcome {
        let place = stack.push(connection).map_err(|thrown| self.give_up_on_push(thrown, connection, key))?;
        if place != last_place {
            self.note(key, |note| note.place = place);
        }
        Ok(())
    }

    /// Nobody can say whether the stack has the connection, so it goes, unless it has come out again.
    #[cold]
    #[inline(never)]
    fn give_up_on_push(&self, thrown: Thrown, connection: &Connection, key: Key) -> Thrown {
        match self.slot(key, |slot| (slot.phase(), slot.is_stacked())) {
            Some((Phase::Idle | Phase::Ready, _)) => return self.discard_after(thrown, connection, key, Reason::Error),
            Some((Phase::Checking, true)) => self.ledger(|ledger| ledger.doom(key, Reason::Error)),
            _ => {}
        }
        thrown
    }

    #[inline(never)]
    fn reset(&self, connection: &Connection, key: Key) -> Outcome<Option<Reason>> {
        if self.slot(key, |slot| slot.note.is_resettable && slot.fate().is_none()) != Some(true) {
            return Ok(None);
        }
        let Err(thrown) = connection.reset() else {
            return Ok(connection.resolve().is_in(State::Abandoned)?.then_some(Reason::Abandoned));
        };
        self.log_error("Error while resetting connection", &catch(thrown)?)?;
        Ok(Some(Reason::ResetFailed))
    }

    #[inline(always)]
    fn step_is_worn_out(&self, options: &Options, connection: Accessors) -> Outcome<bool> {
        match self.is_stock(&IS_REACH_MAX_USES) {
            true => Self::is_worn_out(options, connection),
            false => self.call_for_bool(&IS_REACH_MAX_USES, &[(&*connection).into()]),
        }
    }

    #[inline(always)]
    pub(super) fn is_worn_out(options: &Options, connection: Accessors) -> Outcome<bool> {
        Ok(is_worn_out(connection.uses()?, options.int(&MAX_USES)?))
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
            None => {
                connection.resolve().is_in(State::Active)? && stack.supply()? < self.ledger(|ledger| ledger.stacked())
            }
        };
        Ok(is_out && self.take(&mut Turn::default(), connection, key))
    }
}
