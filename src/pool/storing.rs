//! Making a connection idle.

use super::closing;
use super::hooks::store;
use super::object::Pool;
use crate::connection::Connection;
use crate::engine::{Key, deadline_after};
use crate::options::IDLE_TIMEOUT;
use crate::os::clock;
use crate::zend::Outcome;

/// Makes idle a connection that the pool is holding, or evicts it if it was marked meanwhile.
pub fn put_back(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    let stored = pool.change(|ledger| ledger.at(key).store());
    if stored.is_ok() && pool.gates().holds_places() {
        leave_to_background(pool, connection, key);
    }
    match stored {
        Ok(true) => store().push(pool, connection, key),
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
