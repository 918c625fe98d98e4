//! Whose a connection is, when one is handed to the pool or comes out of its stack.

use crate::classes::connection::{Connection, Membership, RESETTABLE_INTERFACE};
use crate::classes::enums::State;
use crate::classes::options::MAX_SIZE;
use crate::classes::pool::Pool;
use crate::classes::pool::borrower::Borrower;
use crate::classes::pool::handle::call_set_pool;
use crate::engine::{Key, Ledger, Permit, Phase, Reason, Refusal, Returned};
use crate::exceptions::refuse;
use crate::os::random;
use crate::zend::clock::Moment;
use crate::zend::{Outcome, finally};

/// How many connections that are not idle one caller pops before it gives up on the stack.
const MAX_SKIPS: u16 = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Ours(Key),
    /// It has no pool.
    Stray,
    /// Dropped, or never this process's to use.
    Dropped,
    Foreign,
}

impl Pool {
    /// Keys repeat from pool to pool, so the slot must point back at the connection.
    pub(in crate::classes::pool) fn key_of(&self, connection: &Connection) -> Option<Key> {
        let key = connection.membership().key()?;
        (self.slot(key, |slot| slot.details.connection) == Some(connection.id())).then_some(key)
    }

    pub(in crate::classes::pool) fn ownership(&self, connection: &Connection) -> Outcome<Ownership> {
        self.forget_if_forked();
        if let Some(key) = self.key_of(connection) {
            return Ok(Ownership::Ours(key));
        }
        let membership = connection.membership();
        if matches!(membership, Membership::Dropped | Membership::Disowned) {
            return Ok(Ownership::Dropped);
        }
        let is_foreign = Self::home_of(membership, connection.id()).is_some()
            || connection.assigned_pool()?.is_some_and(|pool| pool != **self);
        Ok(if is_foreign { Ownership::Foreign } else { Ownership::Stray })
    }

    /// Ties a connection to its slot, both ways.
    pub(in crate::classes::pool) fn enrol(&self, connection: &Connection, key: Key) -> Outcome {
        connection.set_membership(Membership::Member(self.id(), key))?;
        let is_resettable = connection.is_a(&RESETTABLE_INTERFACE);
        self.details(key, |details| {
            details.connection = connection.id();
            details.is_resettable = is_resettable;
            details.is_from_scratch = connection.native().is_none();
            details.jitter = random().u16(1..);
        });
        self.leak_map()?.map_or(Ok(()), |map| map.insert(connection, 1.into()))
    }

    pub(in crate::classes::pool) fn note_serial(&self, connection: &Connection, key: Key) -> Outcome<i64> {
        let serial = connection.serial()?;
        self.details(key, |details| details.serial = serial);
        Ok(serial)
    }

    /// Counts a connection that was made elsewhere, as lent.
    pub(in crate::classes::pool) fn adopt(&self, connection: &Connection) -> Outcome<Key> {
        self.total()?;
        let key = self.change(Ledger::adopt);
        let adopted = self.enrol(connection, key).and_then(|()| {
            self.publish_total()?;
            if connection.assigned_pool()?.is_none() {
                call_set_pool(connection, Some(self))?;
            }
            // Never having been borrowed must not count as idle since 1970.
            if connection.last_time()? == 0 {
                connection.update_last_time(Moment::now())?;
            }
            self.note_serial(connection, key)
        });
        adopted.map(|_| key).map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))
    }

    /// Takes in a released connection. `None` if it is not out, as on a second release.
    pub(in crate::classes::pool) fn take_back(&self, connection: &Connection) -> Outcome<Option<(Key, Returned)>> {
        let key = match self.ownership(connection)? {
            Ownership::Ours(key) => key,
            Ownership::Stray => self.adopt_if_room(connection)?,
            Ownership::Dropped => return Ok(None),
            Ownership::Foreign => return Err(refuse(Refusal::ForeignConnection)),
        };
        if let Some(returned) = self.change(|ledger| ledger.take_back(key)) {
            return Ok(Some((key, returned)));
        }
        Ok(self.recover_popped(connection, key)?.then_some((key, Returned::FromBorrower)))
    }

    /// A stray that would take the pool past `maxSize` is adopted only to be dropped.
    fn adopt_if_room(&self, connection: &Connection) -> Outcome<Key> {
        let (before, max_size) = (self.total()?, self.options()?.int(&MAX_SIZE)?);
        let key = self.adopt(connection)?;
        self.change(|ledger| {
            if ledger.total() > before && ledger.surplus(max_size) > 0 {
                ledger.mark(key, Reason::StackFull);
            } else if ledger.is_shut_down() {
                ledger.mark(key, Reason::Shutdown);
            }
        });
        Ok(key)
    }

    /// Tells a repeated release from that of a connection which userland popped behind the pool's
    /// back, and takes the latter back.
    fn recover_popped(&self, connection: &Connection, key: Key) -> Outcome<bool> {
        if self.phase(key) != Some(Phase::Idle) {
            return Ok(false);
        }
        let stack = self.stack()?;
        let is_out = match stack.as_stock() {
            Some(stock) => !stock.contains(connection, self.place_in_stack(key).unwrap_or_default())?,
            None => connection.is_in(State::Active)? && self.held_by(&stack)? < self.ledger(Ledger::stacked),
        };
        Ok(is_out && self.change(|ledger| ledger.take(key, &mut Permit::default())))
    }

    /// Takes a connection that came out of the stack, unless somebody else is at work on it or it
    /// should not have been there.
    pub(in crate::classes::pool) fn claim(
        &self,
        borrower: &mut Borrower,
        connection: &Connection,
    ) -> Outcome<Option<Key>> {
        // A custom `pop()` may have forked, and a child counts what it inherited as left in the stack.
        self.notice_fork()?;
        let key = match self.ownership(connection)? {
            Ownership::Ours(key) if self.change(|ledger| ledger.take(key, &mut borrower.permit)) => {
                return Ok(Some(key));
            }
            Ownership::Ours(key) if self.phase(key) != Some(Phase::Closing) => {
                let is_pushed_by_hand = self.loan_at(key).is_some() && !connection.is_in(State::Active)?;
                is_pushed_by_hand.then_some(key)
            }
            Ownership::Stray => Some(self.adopt(connection)?),
            Ownership::Ours(_) | Ownership::Dropped if self.stale() > 0 => {
                self.data().compat.stale.update(|count| count - 1);
                return Ok(None);
            }
            Ownership::Ours(_) | Ownership::Dropped => None,
            Ownership::Foreign => {
                let refused = Err(refuse(Refusal::ForeignConnection));
                return finally(refused, || self.stack()?.push(connection).map(drop));
            }
        };
        let take = |key: &Key| {
            self.change(|ledger| ledger.take_back_from_stack(*key) && ledger.take(*key, &mut borrower.permit))
        };
        if let Some(key) = key.filter(take) {
            return Ok(Some(key));
        }
        // A mock, say, can return the same connection for ever.
        borrower.compat.skipped = borrower.compat.skipped.saturating_add(1);
        if borrower.compat.skipped > MAX_SKIPS { Err(refuse(Refusal::BrokenStack)) } else { Ok(None) }
    }
}
