//! The protected methods that a subclass can call by itself.

use super::state::{self, Popping, patience_behind, progress};
use crate::connection::{Connection, Membership};
use crate::engine::{Phase, Refusal, try_issue};
use crate::exceptions::refuse;
use crate::pool::borrower::Borrower;
use crate::pool::hooks::store;
use crate::pool::object::Pool;
use crate::pool::{borrowing, closing, lending, settling, waking};
use crate::zend::Outcome;
use crate::zend::clock::Moment;

/// The protected `pop()`.
pub fn pop(pool: &Pool, borrower: &mut Borrower, seconds: Option<i64>) -> Outcome<Connection> {
    state::count_as(pool, borrower, Popping::No);
    let is_at_last_step = std::mem::take(&mut progress(borrower).is_at_last_step);
    let has_built = std::mem::take(&mut borrower.has_built);
    if let Some(connection) = lending::lend_built(pool, borrower)? {
        return Ok(connection);
    }
    if has_built {
        // Its new connection went to somebody else, so it starts again.
        return borrowing::get_connection(pool, borrower);
    }
    // A subclass that calls this itself gets an idle connection as it is.
    while !is_at_last_step
        && try_for_permit(pool, borrower)?
        && let Some(idle) = store().pop(pool, borrower, seconds.map(|seconds| seconds as f64))?
    {
        if let Some(key) = store().claim(pool, borrower, &idle)?
            && let Some(connection) = lending::lend(pool, borrower, idle, key)?
        {
            return Ok(connection);
        }
    }
    let patience = patience_behind(borrower, seconds);
    progress(borrower).wants_idle_only = !is_at_last_step;
    borrowing::wait_for_connection(pool, borrower, patience)
}

fn try_for_permit(pool: &Pool, borrower: &mut Borrower) -> Outcome<bool> {
    settling::refuse_if_shut_down(pool, borrower)?;
    let demand = waking::demand(pool, &pool.stack()?)?;
    Ok(pool.change(|ledger| try_issue(ledger, &mut borrower.permit, &demand)))
}

/// The protected `popPreprocess()`.
pub fn pop_preprocess(pool: &Pool, borrower: &mut Borrower, popped: &Connection) -> Outcome<Connection> {
    let connection = confirm_loan(pool, borrower, popped.clone())?;
    if *connection == **popped {
        connection.mark_borrowed(Moment::now())?;
    }
    Ok(connection)
}

/// Records the loan of a connection that a subclass took from the stack by itself.
pub fn confirm_loan(pool: &Pool, borrower: &mut Borrower, connection: Connection) -> Outcome<Connection> {
    let key = pool.books().key_of(&connection);
    if !matches!(key.and_then(|key| pool.books().phase(key)), Some(Phase::Idle | Phase::Ready)) {
        let is_lent = key.is_some_and(|key| pool.books().loan_at(key).is_some());
        if is_lent || (key.is_none() && !matches!(connection.membership(), Membership::Disowned | Membership::Dropped))
        {
            return Ok(connection);
        }
        // A placeholder, or one that the pool is at work on. The stock steps take over.
        state::count_as(pool, borrower, Popping::No);
        store().claim(pool, borrower, &connection)?;
        let patience = settling::patience_of(pool, borrower)?;
        return borrowing::wait_for_connection(pool, borrower, patience);
    }
    let key = key.expect("it has a phase");
    match lending::record_loan(pool, borrower, &connection, key, Moment::now())? {
        Some(reason) => Err(closing::evict_after(pool, refuse(Refusal::ShutDown), &connection, key, reason)),
        None => Ok(connection),
    }
}
