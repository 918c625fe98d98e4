//! Making a connection idle.

use super::hooks::store;
use super::object::Pool;
use super::{closing, waking};
use crate::connection::Connection;
use crate::engine::{Key, Phase, Reason, deadline_after};
use crate::options::IDLE_TIMEOUT;
use crate::os::clock;
use crate::zend::{Outcome, Thrown};

/// Makes idle a connection that the pool is holding, or evicts it if it was marked meanwhile.
pub fn put_back(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    let stored = pool.change(|ledger| ledger.at(key).store());
    if stored.is_ok() && pool.gates().holds_places() {
        leave_to_background(pool, connection, key);
    }
    match stored {
        Ok(true) => push(pool, connection, key),
        Ok(false) => Ok(()),
        Err(reason) => closing::evict(pool, connection, key, reason),
    }
}

/// The process may now block for long, and its place must not be kept from others meanwhile. Runs no PHP code.
fn leave_to_background(pool: &Pool, connection: &Connection, key: Key) {
    let Some(options) = connection.ready_made().and_then(|_| pool.stored_options()) else { return };
    // Code on a SingleStack counts on its session.
    if pool.stored_stack().is_some_and(|stack| !stack.is_single()) {
        let idle_timeout = options.stored(&IDLE_TIMEOUT).and_then(|value| value.as_number()).unwrap_or_default();
        pool.books().spare(key, || connection.ending(), deadline_after(idle_timeout, clock::monotonic));
    }
}

/// For a connection that the ledger already has as stacked: a waiter may get it during the call.
pub fn push(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    let pushed = pool.stack().and_then(|stack| store().push(pool, &stack, connection));
    pushed.map_err(|thrown| give_up_on_push(pool, thrown, connection, key))?;
    pool.books().finish_push(key);
    Ok(())
}

/// Nobody can say whether the stack has the connection, so it goes, unless it has come out again.
fn give_up_on_push(pool: &Pool, thrown: Thrown, connection: &Connection, key: Key) -> Thrown {
    let is_unclaimed = matches!(pool.books().phase(key), Some(Phase::Idle | Phase::Ready));
    if matches!(pool.books().phase(key), None | Some(Phase::Closing)) {
        // It was dropped during the push, and counted as left in the stack.
        store().forget_stale(pool);
    } else if !pool.change(|ledger| ledger.at(key).doubt_push()) {
        return thrown;
    }
    let evict = || if is_unclaimed { closing::evict(pool, connection, key, Reason::Error) } else { Ok(()) };
    thrown.after(evict).after(|| store().recount(pool)).after(|| waking::serve(pool))
}
