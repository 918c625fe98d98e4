//! Handing a connection to its borrower, or another in its place.

use super::borrower::Borrower;
use super::details::Details;
use super::hooks::{steps, store};
use super::object::Pool;
use super::{building, closing, gating, health, holding, settling, storing};
use crate::connection::Connection;
use crate::engine::{Key, NEVER, Obstacle, Phase, Reason, Slot};
use crate::exceptions::catch_error;
use crate::options::BORROW_TRACE_DEPTH;
use crate::runtime::task::TaskMark;
use crate::stack;
use crate::zend::clock::Moment;
use crate::zend::frames::current_task;
use crate::zend::{Outcome, Thrown, check, discard, finally, for_all, rethrow};

pub fn clear_expired_and_pop(pool: &Pool, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
    while let Some(idle) = store().pop(pool, borrower, None)? {
        if let Some(connection) = lend_if_healthy(pool, borrower, idle)? {
            return Ok(Some(connection));
        }
    }
    Ok(None)
}

/// For a connection that came out of the stack. One that is not fit to lend is evicted.
pub fn lend_if_healthy(pool: &Pool, borrower: &mut Borrower, connection: Connection) -> Outcome<Option<Connection>> {
    if let Some(built) = borrower.built.as_mut()
        && pool.books().key_of(&connection) == Some(built.key)
        && pool.change(|ledger| ledger.at(built.key).stack_ready(false))
    {
        built.connection = Some(connection);
        return lend_built(pool, borrower);
    }
    match store().claim(pool, borrower, &connection)? {
        Some(key) => check_and_lend(pool, borrower, connection, key),
        None => discard(connection).map(|()| None),
    }
}

/// For a connection that the borrower has claimed.
pub fn check_and_lend(
    pool: &Pool,
    borrower: &mut Borrower,
    connection: Connection,
    key: Key,
) -> Outcome<Option<Connection>> {
    let lent = match health::find_fault(pool, borrower, &connection, key)? {
        None if pool.books().phase(key) == Some(Phase::Overdue) => settling::move_on(pool, borrower).map(|()| None),
        None if lacks_connect(pool, &connection, key)? => {
            match building::connect_in_hand(pool, borrower, &connection, key) {
                Ok(true) => return lend(pool, borrower, connection, key),
                Ok(false) => Ok(None),
                Err(thrown) => fall_back(pool, borrower, thrown),
            }
        }
        None => return lend(pool, borrower, connection, key),
        Some(reason) => settling::pass_over(pool, borrower, &connection, key, reason).map(|()| None),
    }?;
    discard(connection).map(|()| lent)
}

/// For an idle connection that the pool is about to lend. If the question throws, it is evicted.
fn lacks_connect(pool: &Pool, connection: &Connection, key: Key) -> Outcome<bool> {
    let lacks = building::connects_by_itself(pool).and_then(|connects| Ok(connects && !connection.is_connected()?));
    lacks.map_err(|thrown| closing::evict_after(pool, thrown, connection, key, Reason::Error))
}

/// Lends the connection that was built for this caller, if it still has one. It needs no check.
pub fn lend_built(pool: &Pool, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
    if let Some(other) = store().collect_built(pool, borrower)? {
        return Ok(Some(other));
    }
    match settling::still_ready(pool, borrower.built.take().as_ref()) {
        Some((connection, key)) => lend(pool, borrower, connection, key),
        None => Ok(None),
    }
}

/// `None` if the connection was dropped or retired while it was being checked.
pub fn lend(pool: &Pool, borrower: &mut Borrower, connection: Connection, key: Key) -> Outcome<Option<Connection>> {
    let now = Moment::now();
    if let Some(reason) = record_loan(pool, borrower, &connection, key, now)? {
        settling::pass_over(pool, borrower, &connection, key, reason)?;
        return discard(connection).map(|()| None);
    }
    // With an exception pending, PHP would destroy the connection instead of returning it.
    let prepared = steps().pop_preprocess(pool, connection, now).and_then(|prepared| check().map(|()| prepared))?;
    // An override may have forked.
    Ok(pool.books().phase(key).map(|_| prepared))
}

/// Says why not, if the connection must be dropped instead.
pub fn record_loan(
    pool: &Pool,
    borrower: &mut Borrower,
    connection: &Connection,
    key: Key,
    now: Moment,
) -> Outcome<Option<Reason>> {
    let depth = pool.options().and_then(|options| options.int(&BORROW_TRACE_DEPTH));
    let depth = depth.map_err(|thrown| closing::evict_after(pool, thrown, connection, key, Reason::Error))?;
    let loan = pool.change(|ledger| {
        let (loan, details) = ledger.lend(key, &mut borrower.permit)?;

        details.begin_loan(now.monotonic);
        details.site.record(pool, depth);
        Ok(loan)
    });
    Ok(loan.map(|loan| borrower.lent = Some((connection.clone(), loan))).err())
}

/// A failed build need not fail its borrower: an idle connection that is connected will do.
/// `None` means: wait, and try again.
pub fn fall_back(pool: &Pool, borrower: &mut Borrower, thrown: Thrown) -> Outcome<Option<Connection>> {
    if !std::mem::take(&mut borrower.has_failed_build) {
        return Err(thrown);
    }
    let error = catch_error(thrown)?;
    let lent = lend_connected(pool, borrower)?
        .map_or_else(|| borrow_own_held(pool, borrower, |_| true), |lent| Ok(Some(lent)))?;
    if lent.is_none() && !gating::is_in_grace(pool)? && !can_wait_for_borrowed(pool, borrower)? {
        return Err(rethrow(error));
    }
    borrower.obstacle = Obstacle::Outage;
    pool.with_paused(borrower, || building::log_failed_build(pool, &error)).map(|()| lent)
}

/// The server may only be full. The breaker then spaces out the caller's further attempts.
fn can_wait_for_borrowed(pool: &Pool, borrower: &mut Borrower) -> Outcome<bool> {
    // It may have passed on what it borrowed itself, but it must not wait for ever on that chance.
    let (task, has_time_out) = (Some(current_task()), settling::patience_of(pool, borrower)?.deadline != NEVER);
    let is_anothers = |slot: &Slot<Details>| match slot.phase {
        Phase::Lent => slot.details.borrower != task || (has_time_out && slot.details.callback != task),
        phase => matches!(phase, Phase::Checking | Phase::Held),
    };
    Ok(!borrower.never_waits
        && gating::rules(pool)?.has_breaker()
        && pool.ledger(|ledger| ledger.slots().iter().any(|(_, slot)| is_anothers(slot)))
        && pool.stack()?.with_queue().map_or(Ok(false), stack::can_wait_here)?)
}

/// An idle connection that is not connected would only fail in the same way, so those are set aside.
fn lend_connected(pool: &Pool, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
    // Meanwhile the borrower has no use for room, and must not keep that from others too.
    pool.change(|ledger| ledger.give_up(&mut borrower.permit));
    let mut held = Vec::new();
    let sorted = pool.books().each_in(Phase::Idle).try_for_each(|(connection, key)| {
        pool.change(|ledger| ledger.at(key).inspect());
        held.push((connection.clone(), key));
        if connection.is_connected()? {
            held.pop();
            storing::put_back(pool, &connection, key)?;
        }
        Ok(())
    });
    let lent = sorted.and_then(|()| match pool.slots(|slots| slots.count(Phase::Idle)) {
        0 => Ok(None),
        _ => {
            pool.change(|ledger| ledger.issue(&mut borrower.permit));
            steps().clear_expired_and_pop(pool, borrower)
        }
    });
    finally(lent, || for_all(held, |(connection, key)| storing::put_back(pool, &connection, key)))
}

/// For a caller that no other connection would serve as well.
pub fn borrow_own_held(
    pool: &Pool,
    borrower: &mut Borrower,
    is_wanted: fn(&Connection) -> bool,
) -> Outcome<Option<Connection>> {
    let held = pool.holds();
    if held.is_empty() || held.select(|hold| is_wanted(&hold.connection)).is_empty() {
        return Ok(None);
    }
    let task = TaskMark::current()?;
    let own = held.select(|hold| hold.releaser == task && is_wanted(&hold.connection)).pop();
    own.map_or(Ok(None), |(key, connection)| lend_held(pool, borrower, connection, key, false))
}

pub fn lend_held(
    pool: &Pool,
    borrower: &mut Borrower,
    connection: Connection,
    key: Key,
    has_waiters: bool,
) -> Outcome<Option<Connection>> {
    let since = pool.holds().since(key);
    if !holding::end_hold(pool, key) {
        return Ok(None);
    }
    pool.books().details(key, |details| details.held_since = since.filter(|_| has_waiters));
    pool.change(|ledger| {
        ledger.issue(&mut borrower.permit);
        ledger.claim(&mut borrower.permit, key);
    });
    check_and_lend(pool, borrower, connection, key)
}
