//! Calling a `push()` that userland may have a hand in.

use super::state::{self, counts};
use super::sweep;
use crate::connection::Connection;
use crate::engine::{Key, Phase, Reason, Slots};
use crate::pool::hooks::store;
use crate::pool::object::Pool;
use crate::pool::{closing, waking};
use crate::stack::{self, Stack};
use crate::zend::{Outcome, Thrown};

pub fn push(pool: &Pool, stack: &Stack, connection: &Connection) -> Outcome {
    if stack.as_stock().is_some() {
        return stack.push(connection);
    }
    let pushed = counts(pool).pushing.adding(1, || stack.push(connection));
    // A `SingleStack` has lost whatever it held before.
    let Some(single) = stack.native().filter(|_| stack.is_single() && pushed.is_ok()) else { return pushed };
    counts(pool).stale.set((stack::len(single)? - pool.slots(Slots::stacked)).max(0));
    pushed
}

/// Nobody can say whether the stack has the connection, so it goes, unless it has come out again.
pub fn give_up(pool: &Pool, thrown: Thrown, connection: &Connection, key: Key) -> Thrown {
    let is_unclaimed = matches!(pool.books().phase(key), Some(Phase::Idle | Phase::Ready));
    if matches!(pool.books().phase(key), None | Some(Phase::Closing)) {
        // It was dropped during the push, and counted as left in the stack.
        state::forget_stale(pool);
    } else if !pool.change(|ledger| ledger.at(key).doubt_push()) {
        return thrown;
    }
    let evict = || if is_unclaimed { closing::evict(pool, connection, key, Reason::Error) } else { Ok(()) };
    thrown.after(evict).after(|| recount(pool)).after(|| waking::serve(pool))
}

/// A push that threw may have stored its connection first.
fn recount(pool: &Pool) -> Outcome {
    let before = state::stack_version(pool);
    let is_left = store().len(pool, &pool.stack()?)? > pool.slots(Slots::stacked);
    if is_left && before == state::stack_version(pool) { sweep::sweep_one_more(pool) } else { Ok(()) }
}
