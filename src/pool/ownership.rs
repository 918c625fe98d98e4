//! Whose a connection is, when one is handed to the pool or comes out of its stack.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

use super::any_pool::call_set_pool;
use super::{Pool, total};
use crate::connection::{Connection, Membership};
use crate::engine::{Capacity, Key, Ledger, Reason, Refusal};
use crate::exceptions::refuse;
use crate::options::MAX_SIZE;
use crate::zend::Outcome;
use crate::zend::clock::Moment;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Ours(Key),
    /// It has no pool.
    Stray,
    /// Dropped, or never this process's to use.
    Dropped,
    Foreign,
}

pub fn of(pool: &Pool, connection: &Connection) -> Outcome<Ownership> {
    if let Some(key) = pool.books().key_of(connection) {
        return Ok(Ownership::Ours(key));
    }
    // The other pool may only now notice a fork, and disown it.
    let has_home = Pool::home_of(connection).is_some();
    if matches!(connection.membership(), Membership::Dropped | Membership::Disowned) {
        return Ok(Ownership::Dropped);
    }
    let is_foreign = has_home || connection.assigned_pool()?.is_some_and(|assigned| assigned != **pool);
    Ok(if is_foreign { Ownership::Foreign } else { Ownership::Stray })
}

/// Counts a connection that was made elsewhere, as lent.
pub fn adopt(pool: &Pool, connection: &Connection) -> Outcome<Key> {
    total::read(pool)?;
    let key = pool.books().change(Ledger::adopt);
    let hand = pool.in_hand(connection, key);
    let adopted = hand.enrol().and_then(|()| {
        total::publish(pool)?;
        if connection.assigned_pool()?.is_none() {
            call_set_pool(connection, Some(pool))?;
        }
        // Never having been borrowed must not count as idle since 1970.
        if connection.last_time()? == 0 {
            connection.update_last_time(Moment::now())?;
        }
        hand.note_serial()
    });
    hand.or_evict(adopted).map(|_| key)
}

/// A stray that would take the pool past `maxSize` is adopted only to be dropped.
pub fn adopt_if_room(pool: &Pool, connection: &Connection) -> Outcome<Key> {
    let (before, max_size) = (total::read(pool)?, pool.options()?.int(&MAX_SIZE)?);
    let key = adopt(pool, connection)?;
    pool.books().change(|ledger| {
        if ledger.total() > before && Capacity(ledger).surplus(max_size) > 0 {
            ledger.at(key).mark(Reason::StackFull);
        } else if ledger.is_shut_down() {
            ledger.at(key).mark(Reason::Shutdown);
        }
    });
    Ok(key)
}

pub fn drop_connection(pool: &Pool, connection: &Connection) -> Outcome {
    match of(pool, connection)? {
        Ownership::Ours(key) => pool.in_hand(connection, key).disconnect(),
        Ownership::Stray => pool.in_hand(connection, adopt(pool, connection)?).disconnect(),
        Ownership::Dropped => Ok(()),
        Ownership::Foreign => Err(refuse(Refusal::ForeignConnection)),
    }
}
