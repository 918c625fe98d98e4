//! A forked child starts afresh. [`Pool::books`] sees to the half of that which calls no PHP code.

use super::{IS_INITIALIZED, LEAK_MAP, Pool, gates, total};
use crate::zend::{Outcome, WeakMap, finally, for_all};

/// For each entry from PHP.
#[inline(always)]
pub fn enter(pool: &Pool) -> Outcome<&Pool> {
    if pool.is_in_own_fork() { Ok(pool) } else { start_afresh(pool).map(|()| pool) }
}

#[cold]
#[inline(never)]
fn start_afresh(pool: &Pool) -> Outcome {
    let stacked = pool.move_into_this_fork();
    let emptied = pool.store().in_one_batch(|| for_all(&stacked, |connection| pool.store().remove(connection)));
    finally(emptied, || {
        gates::refresh(pool)?;
        total::publish(pool)?;
        pool.set(&IS_INITIALIZED, false)?;
        pool.set(&LEAK_MAP, WeakMap::new()?)
    })
}
