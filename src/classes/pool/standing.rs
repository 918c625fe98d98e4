//! Whose a connection is, when one is handed to the pool or comes out of its stack.

use super::Pool;
use super::visit::Visit;
use crate::classes::connection::{Connection, Membership, RESETTABLE_INTERFACE};
use crate::classes::enums::State;
use crate::classes::exceptions::refuse;
use crate::engine::{Key, Reason, Refusal, Taken};
use crate::zend::{Outcome, finally};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Member(Key),
    /// It has no pool.
    Stray,
    /// Dropped, or never this process's to use.
    Gone,
    Foreign,
}

/// A connection that is out of the stack and in the pool's hands.
pub struct Candidate {
    pub connection: Connection,
    pub key: Key,
    pub is_fresh: bool,
}

impl Pool {
    #[inline(always)]
    pub(super) fn key_of(&self, connection: &Connection) -> Option<Key> {
        match connection.membership() {
            Membership::Member((pool, key)) if pool == self.id() && self.holds(key, connection.id()) => Some(key),
            _ => None,
        }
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
        connection.set_membership(Membership::Member((self.id(), key)))?;
        let is_resettable = connection.is_a(&RESETTABLE_INTERFACE);
        self.note(key, |note| (note.connection, note.is_resettable) = (connection.id(), is_resettable));
        self.leak_map()?.map_or(Ok(()), |map| map.insert(connection, 1.into()))
    }

    pub(super) fn note_serial(&self, connection: &Connection, key: Key) -> Outcome<i64> {
        let serial = connection.serial()?;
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
            self.note_serial(connection, key)
        });
        match adopted {
            Ok(_) => Ok(key),
            Err(thrown) => Err(self.discard_after(thrown, connection, key, Reason::Error)),
        }
    }

    /// Pops until a connection is free to take, or the stack is empty.
    #[inline(always)]
    pub(super) fn take_idle(&self, visit: &mut Visit, timeout: Option<f64>) -> Outcome<Option<Candidate>> {
        let mut skips = None;
        loop {
            let stack = self.stack()?;
            if stack.count()? == 0 {
                return Ok(None);
            }
            if let Some(candidate) = self.claim(visit, stack.pop_idle(timeout)?, &mut skips)? {
                return Ok(Some(candidate));
            }
        }
    }

    /// Takes a connection that came out of the stack, unless somebody else is at work on it or it
    /// should not have been there. `skips` counts down how many more may be passed over.
    #[inline(always)]
    pub(super) fn claim(
        &self,
        visit: &mut Visit,
        connection: Connection,
        skips: &mut Option<i64>,
    ) -> Outcome<Option<Candidate>> {
        let taken = self.key_of(&connection).and_then(|key| self.take(visit, key));
        let taken = match taken {
            Some(taken) => Some(taken),
            None => self.claim_unexpected(visit, &connection, skips)?,
        };
        Ok(taken.map(|(key, is_fresh)| Candidate { connection, key, is_fresh }))
    }

    #[inline(always)]
    fn take(&self, visit: &mut Visit, key: Key) -> Option<(Key, bool)> {
        match self.ledger(|ledger| ledger.take(key, &mut visit.turn)) {
            Taken::Unavailable => None,
            taken => Some((key, taken == Taken::Fresh)),
        }
    }

    #[cold]
    fn claim_unexpected(
        &self,
        visit: &mut Visit,
        connection: &Connection,
        skips: &mut Option<i64>,
    ) -> Outcome<Option<(Key, bool)>> {
        let stale = &self.data().stale;
        let pushed_by_hand = match self.standing(connection)? {
            Standing::Stray => Some(self.adopt(connection)?),
            Standing::Member(key) if self.is_lent(key) && !connection.is_in(State::Active)? => Some(key),
            Standing::Member(_) => None,
            Standing::Gone => {
                stale.set((stale.get() - 1).max(0));
                None
            }
            Standing::Foreign => {
                let refused = Err(refuse(Refusal::ForeignConnection));
                return finally(refused, || self.stack()?.push(connection).map(drop));
            }
        };
        if let Some(key) = pushed_by_hand
            && self.ledger(|ledger| ledger.take_back_from_stack(key))
        {
            return Ok(self.take(visit, key));
        }
        // A mock, say, can return the same connection for ever.
        let known = self.ledger(|ledger| ledger.occupied()).saturating_add(stale.get());
        let left = skips.get_or_insert(known.clamp(0, i64::from(u32::MAX)) + SPARE_SKIPS);
        *left -= 1;
        if *left < 0 { Err(refuse(Refusal::BrokenStack)) } else { Ok(None) }
    }
}

const SPARE_SKIPS: i64 = 1000;
