//! Whose a connection is, when one is handed to the pool or comes out of its stack.

use super::Pool;
use super::visit::Visit;
use crate::classes::connection::{Connection, Membership, RESETTABLE_INTERFACE};
use crate::classes::enums::State;
use crate::classes::exceptions::refuse;
use crate::engine::{Key, Reason, Refusal, Turn};
use crate::zend::clock::Moment;
use crate::zend::hint::likely;
use crate::zend::{Outcome, finally};

/// How many connections that are not idle one caller pops before it gives up on the stack.
const MAX_SKIPS: u16 = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Member(Key),
    /// It has no pool.
    Stray,
    /// Dropped, or never this process's to use.
    Gone,
    Foreign,
}

impl Pool {
    /// Keys repeat from pool to pool, so the slot must point back at the connection.
    #[inline(always)]
    pub(super) fn key_of(&self, connection: &Connection) -> Option<Key> {
        connection.key().filter(|key| self.holds(*key, connection.id()))
    }

    #[inline(always)]
    pub(super) fn standing(&self, connection: &Connection) -> Outcome<Standing> {
        match self.key_of(connection) {
            Some(key) => Ok(Standing::Member(key)),
            None => self.outsider_standing(connection),
        }
    }

    #[cold]
    fn outsider_standing(&self, connection: &Connection) -> Outcome<Standing> {
        let membership = connection.membership();
        if matches!(membership, Membership::Dropped | Membership::Disowned) {
            return Ok(Standing::Gone);
        }
        let is_foreign = membership.place(connection.id()).is_some()
            || connection.assigned_pool()?.is_some_and(|pool| pool != **self);
        Ok(if is_foreign { Standing::Foreign } else { Standing::Stray })
    }

    /// Ties a connection to its slot, both ways.
    pub(super) fn enrol(&self, connection: &Connection, key: Key) -> Outcome {
        connection.set_membership(Membership::Member(self.id(), key))?;
        let is_resettable = connection.is_a(&RESETTABLE_INTERFACE);
        self.data().has_resettables.update(|any| any || is_resettable);
        self.note(key, |note| {
            note.connection = connection.id();
            note.is_resettable = is_resettable;
            note.is_from_scratch = connection.native().is_none();
        });
        self.leak_map()?.map_or(Ok(()), |map| map.insert(connection, 1.into()))
    }

    pub(super) fn note_serial(&self, connection: &Connection, key: Key) -> Outcome<i64> {
        let serial = connection.resolve().serial()?;
        self.note(key, |note| note.serial = serial);
        Ok(serial)
    }

    /// Counts a connection that was made elsewhere, as lent.
    #[cold]
    pub(super) fn adopt(&self, connection: &Connection) -> Outcome<Key> {
        self.total()?;
        let key = self.ledger(|ledger| ledger.adopt());
        let adopted = self.enrol(connection, key).and_then(|()| {
            self.publish_total()?;
            if connection.assigned_pool()?.is_none() {
                connection.set_pool(Some(self))?;
            }
            // Never having been borrowed must not count as idle since 1970.
            if connection.resolve().last_time()? == 0 {
                connection.resolve().update_last_time(Moment::now())?;
            }
            self.note_serial(connection, key)
        });
        match adopted {
            Ok(_) => Ok(key),
            Err(thrown) => Err(self.discard_after(thrown, connection, key, Reason::Error)),
        }
    }

    /// Takes a connection that came out of the stack, unless somebody else is at work on it or it
    /// should not have been there.
    pub(super) fn claim(&self, visit: &mut Visit, connection: &Connection) -> Outcome<Option<Key>> {
        self.claim_idle(visit, connection).map_or_else(|| self.claim_unexpected(visit, connection), |key| Ok(Some(key)))
    }

    #[inline(always)]
    pub(super) fn claim_idle(&self, visit: &mut Visit, connection: &Connection) -> Option<Key> {
        let key = connection.key()?;
        likely(self.take(&mut visit.turn, connection, key)).then_some(key)
    }

    #[inline(always)]
    pub(super) fn take(&self, turn: &mut Turn, connection: &Connection, key: Key) -> bool {
        let id = connection.id();
        self.ledger(
            #[inline(always)]
            |ledger| ledger.take(key, turn, |note| note.connection == id),
        )
    }

    #[cold]
    #[inline(never)]
    pub(super) fn claim_unexpected(&self, visit: &mut Visit, connection: &Connection) -> Outcome<Option<Key>> {
        let stale = &self.data().stale;
        let pushed_by_hand = match self.standing(connection)? {
            Standing::Stray => Some(self.adopt(connection)?),
            Standing::Member(key) if self.is_lent(key) && !connection.resolve().is_in(State::Active)? => Some(key),
            Standing::Gone if stale.get() > 0 => {
                stale.update(|count| count - 1);
                return Ok(None);
            }
            Standing::Member(_) | Standing::Gone => None,
            Standing::Foreign => {
                let refused = Err(refuse(Refusal::ForeignConnection));
                return finally(refused, || self.stack()?.push(connection).map(drop));
            }
        };
        if let Some(key) = pushed_by_hand
            && self.ledger(|ledger| ledger.take_back_from_stack(key))
        {
            return Ok(self.take(&mut visit.turn, connection, key).then_some(key));
        }
        // A mock, say, can return the same connection for ever.
        visit.skipped = visit.skipped.saturating_add(1);
        if visit.skipped > MAX_SKIPS { Err(refuse(Refusal::BrokenStack)) } else { Ok(None) }
    }
}
