//! Getting a dropped connection out of the stack.
//!
//! `StackInterface` cannot remove one from the middle, so a custom stack is emptied and refilled.
//! Until then a borrower that pops the dropped connection passes over it.

use super::state::{self, counts};
use crate::connection::Connection;
use crate::engine::{Key, Phase, Slots};
use crate::pool::borrower::Borrower;
use crate::pool::hooks::store;
use crate::pool::object::Pool;
use crate::pool::ownership::Ownership;
use crate::pool::{ownership, waking};
use crate::stack::Stack;
use crate::zend::{Outcome, finally, for_all};

pub fn sweep_one_more(pool: &Pool) -> Outcome {
    counts(pool).stale.update(|stale| stale + 1);
    store().in_one_batch(pool, &|| Ok(()))
}

/// A sweep would hide the idle connections from a borrower, and could take its placeholder.
fn is_anybody_borrowing(pool: &Pool, stack: &Stack) -> bool {
    let in_queue = stack.with_queue().map_or(0, |queue| queue.waiting() + queue.granted());
    state::may_have_poppers(pool) || in_queue + pool.ledger(|ledger| ledger.permits().count()) > 0
}

pub fn sweep(pool: &Pool) -> Outcome {
    let stack = pool.stack()?;
    if is_anybody_borrowing(pool, &stack) || stack.is_out_of_reach()? {
        return Ok(());
    }
    let mut kept = Vec::new();
    let emptied = empty_into(pool, &stack, &mut kept);
    // Pushing in order of arrival restores the stack, whichever end it pops from.
    kept.sort_by_key(|(stamp, _)| *stamp);
    let refill = |(_, connection): &(_, Connection)| match ownership::of(pool, connection)? {
        Ownership::Ours(key) if is_staying(pool, key) => store().push(pool, connection, key),
        Ownership::Stray | Ownership::Foreign => stack.push(connection),
        // It was dropped meanwhile, and counted as left in the stack.
        _ => {
            state::forget_stale(pool);
            Ok(())
        }
    };
    finally(finally(emptied, || for_all(&kept, refill)), || waking::serve(pool))
}

fn empty_into(pool: &Pool, stack: &Stack, kept: &mut Vec<(Option<u64>, Connection)>) -> Outcome {
    let version = pool.slots(Slots::version);
    for _ in 0..stack.count()? {
        if (kept.is_empty() && store().stale(pool) == 0) || is_anybody_borrowing(pool, stack) {
            return Ok(());
        }
        let Some(connection) = store().pop(pool, &mut Borrower::housekeeper(), None)? else { break };
        match ownership::of(pool, &connection)? {
            Ownership::Ours(key) if is_staying(pool, key) => {
                kept.push((pool.books().slot(key, |slot| slot.stamp), connection))
            }
            Ownership::Stray | Ownership::Foreign => kept.push((None, connection)),
            Ownership::Ours(_) | Ownership::Dropped => state::forget_stale(pool),
        }
    }
    // A push that threw may never have put its connection there.
    if version == pool.slots(Slots::version) && counts(pool).pushing.get() == 0 && !is_anybody_borrowing(pool, stack) {
        counts(pool).stale.set(0);
    }
    Ok(())
}

/// A lent connection in the stack was pushed there by a subclass.
fn is_staying(pool: &Pool, key: Key) -> bool {
    pool.books().slot(key, |slot| slot.is_stacked || slot.phase == Phase::Lent) == Some(true)
}
