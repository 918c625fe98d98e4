//! Making a connection idle.

use super::hooks::store;
use super::object::Pool;
use super::{closing, waking};
use crate::connection::Connection;
use crate::engine::{Key, Phase, Reason};
use crate::zend::{Outcome, Thrown, finally};

/// Makes idle a connection that the pool is holding, or evicts it if it was marked meanwhile.
pub fn put_back(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    match pool.change(|ledger| ledger.store(key)) {
        Ok(true) => push(pool, connection, key),
        Ok(false) => Ok(()),
        Err(reason) => closing::evict(pool, connection, key, reason),
    }
}

/// For a connection that the ledger already has as stacked: a waiter may get it during the call.
pub fn push(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    let pushed = pool.stack().and_then(|stack| stack.push(connection));
    let place = pushed.map_err(|thrown| give_up_on_push(pool, thrown, connection, key))?;
    pool.books().details(key, |details| details.position = place);
    Ok(())
}

/// Nobody can say whether the stack has the connection, so it goes, unless it has come out again.
fn give_up_on_push(pool: &Pool, thrown: Thrown, connection: &Connection, key: Key) -> Thrown {
    let is_unclaimed = matches!(pool.books().phase(key), Some(Phase::Idle | Phase::Ready));
    if matches!(pool.books().phase(key), None | Some(Phase::Closing)) {
        // It was dropped during the push, and counted as left in the stack.
        store().forget_stale(pool);
    } else if !pool.change(|ledger| ledger.doubt_push(key)) {
        return thrown;
    }
    let evicted = finally(Err::<(), _>(thrown), || {
        if is_unclaimed { closing::evict(pool, connection, key, Reason::Error) } else { Ok(()) }
    });
    finally(finally(evicted, || store().recount(pool)), || waking::serve(pool)).expect_err("it began as an exception")
}
