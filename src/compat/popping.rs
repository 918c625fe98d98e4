//! Calling a `pop()` that userland has a hand in.

use super::state::{self, Popping, counts, progress};
use crate::connection::Connection;
use crate::engine::Phase;
use crate::exceptions::{POOL_EXCEPTION, WAIT_TIMEOUT_EXCEPTION};
use crate::pool::borrower::Borrower;
use crate::pool::hooks::store;
use crate::pool::object::Pool;
use crate::pool::paused::Reentry;
use crate::pool::{storing, waking};
use crate::stack::Stack;
use crate::zend::{Object, Outcome, catch, finally, rethrow};

pub fn is_refusal(error: &Object) -> bool {
    error.is_a(&POOL_EXCEPTION) && !error.is_a(&WAIT_TIMEOUT_EXCEPTION)
}

/// `None` if the stack refuses because another task took the connection first.
pub fn pop_unless_beaten(
    pool: &Pool,
    borrower: &mut Borrower,
    stack: &Stack,
    timeout: Option<f64>,
) -> Outcome<Option<Connection>> {
    let (version, stale, pops) = state::stack_version(pool);
    let popped = pop_custom(pool, borrower, stack, timeout);
    let would_have_waited = borrower.is_housekeeper && stack.with_queue().is_some();
    let is_beaten =
        would_have_waited || (!borrower.is_refused && state::stack_version(pool) != (version, stale, pops + 1));
    popped.map(Some).or_else(|thrown| match catch(thrown)? {
        error if is_beaten && is_refusal(&error) => Ok(None),
        error => Err(rethrow(error)),
    })
}

/// Any custom `pop()` may turn into a wait, so the borrower's permit is set aside meanwhile.
pub fn pop_custom(pool: &Pool, borrower: &mut Borrower, stack: &Stack, timeout: Option<f64>) -> Outcome<Connection> {
    let (had_permit, version) = pool.change(|ledger| {
        let had_permit = ledger.permits().has(&borrower.permit);
        ledger.give_up(&mut borrower.permit);
        (had_permit, ledger.slots().version())
    });
    let was = progress(borrower).popping;
    state::count_as(pool, borrower, Popping::Yes);
    let mut dropped = None;
    let is_collecting =
        borrower.built.as_ref().is_some_and(|built| pool.books().phase(built.key) == Some(Phase::Ready));
    let mut pop = || stack.pop(timeout, &mut dropped);
    // Pausing lets `parent::pop()` or a nested borrow find this borrower, and here neither could use it.
    let needs_no_pause = stack.native().is_none() && borrower.built.is_none() && pool.paused().is_empty();
    let popped = counts(pool).collecting.adding(is_collecting.into(), || {
        if needs_no_pause { pop() } else { pool.paused().during(borrower, Reentry::Step, pop) }
    });
    counts(pool).pops.update(|pops| pops + 1);
    state::count_as(pool, borrower, was);
    if had_permit {
        pool.change(|ledger| ledger.issue(&mut borrower.permit));
    }
    popped.or_else(|thrown| {
        // It may have thrown with a connection in hand.
        pool.change(|ledger| ledger.reclaim_lost_since(version));
        let recovered = finally(Err(thrown), || dropped.map_or(Ok(()), |connection| push_again(pool, &connection)));
        finally(recovered, || waking::slot_freed(pool))
    })
}

fn push_again(pool: &Pool, connection: &Connection) -> Outcome {
    let key = store().claim(pool, &mut Borrower::default(), connection)?;
    key.map_or(Ok(()), |key| storing::put_back(pool, connection, key))
}
