//! Whose a connection is, when one is handed to the pool or comes out of its stack.

use super::any_pool::call_set_pool;
use super::closing;
use super::hooks::steps;
use super::object::Pool;
use crate::connection::{Connection, Membership, RESETTABLE_INTERFACE};
use crate::engine::{Capacity, Key, Ledger, Reason, Refusal};
use crate::exceptions::refuse;
use crate::options::MAX_SIZE;
use crate::os::random;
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

/// Ties a connection to its slot, both ways.
pub fn enrol(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    connection.set_membership(Membership::Member(pool.id(), key))?;
    let is_resettable = connection.is_a(&RESETTABLE_INTERFACE);
    pool.books().details(key, |details| {
        details.connection = connection.id();
        details.is_resettable = is_resettable;
        details.is_from_scratch = connection.native().is_none();
        details.jitter = random().u16(1..);
    });
    pool.leak_map()?.map_or(Ok(()), |map| map.insert(connection, 1.into()))
}

pub fn note_serial(pool: &Pool, connection: &Connection, key: Key) -> Outcome<i64> {
    let serial = connection.serial()?;
    pool.books().details(key, |details| details.serial = serial);
    Ok(serial)
}

/// Counts a connection that was made elsewhere, as lent.
pub fn adopt(pool: &Pool, connection: &Connection) -> Outcome<Key> {
    steps().total(pool)?;
    let key = pool.change(Ledger::adopt);
    let adopted = enrol(pool, connection, key).and_then(|()| {
        steps().publish_total(pool)?;
        if connection.assigned_pool()?.is_none() {
            call_set_pool(connection, Some(pool))?;
        }
        // Never having been borrowed must not count as idle since 1970.
        if connection.last_time()? == 0 {
            connection.update_last_time(Moment::now())?;
        }
        note_serial(pool, connection, key)
    });
    adopted.map(|_| key).map_err(|thrown| closing::evict_after(pool, thrown, connection, key, Reason::Error))
}

/// A stray that would take the pool past `maxSize` is adopted only to be dropped.
pub fn adopt_if_room(pool: &Pool, connection: &Connection) -> Outcome<Key> {
    let (before, max_size) = (steps().total(pool)?, pool.options()?.int(&MAX_SIZE)?);
    let key = adopt(pool, connection)?;
    pool.change(|ledger| {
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
        Ownership::Ours(key) => closing::disconnect(pool, connection, key),
        Ownership::Stray => closing::disconnect(pool, connection, adopt(pool, connection)?),
        Ownership::Dropped => Ok(()),
        Ownership::Foreign => Err(refuse(Refusal::ForeignConnection)),
    }
}
