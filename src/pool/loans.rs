//! Borrows that the pool connects, and sees to the end of: `withConnection()` and `Lease`.

use std::cell::Cell;

use super::any_pool::AnyPool;
use super::borrower::{Borrower, Patience};
use super::details::LoanEnd;
use super::hooks::steps;
use super::members::{ABSTRACT_POOL_BY_NAME, DROP_CONNECTION, GET_CONNECTION};
use super::object::Pool;
use super::waiting::Waited;
use super::waking::Wake;
use super::{building, closing, lending, outage, releasing, resetting, settling, waiting, warm};
use crate::connection::{CONNECT, Connection, Membership};
use crate::engine::{Key, Loan, Reason, Refusal};
use crate::exceptions::{catch_error, refuse};
use crate::options::DROP_ON_ERROR;
use crate::os::fork;
use crate::runtime::coroutine::was_cancelled;
use crate::zend::{
    Object, Outcome, Thrown, Value, call_from, discard, finally, is_unfinished_generator, keep_while_generating,
    rethrow,
};

#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    /// In place of `waitTimeout`. Zero is no wait at all.
    pub timeout: Option<f64>,
    /// Is told whether an exception is the pool's own refusal.
    pub is_refused: Option<&'a Cell<bool>>,
}

/// Makes the lease that a generator keeps.
pub type MakeLease = fn(&Pool, &Connection, Option<Loan>) -> Outcome<Object>;

pub fn with_connection(pool: &Pool, callback: &Value, make_lease: MakeLease) -> Outcome<Value> {
    finally(lend_to(pool, callback, make_lease), || outage::tell_of_closing(pool))
}

fn lend_to(pool: &Pool, callback: &Value, make_lease: MakeLease) -> Outcome<Value> {
    let (connection, loan) = borrow_connected(pool, Terms::default())?;
    let call = || call_from(&ABSTRACT_POOL_BY_NAME, callback, &[(&connection).into()]);
    match (loan.map_or_else(call, |loan| as_callback(pool, loan.key, call)), loan) {
        // The callback may have released it, and somebody else may have it by now.
        (result, Some(loan)) if !pool.books().is_current(loan) => result,
        (Ok(value), _) => match value.as_object().filter(|object| is_unfinished_generator(object)) {
            Some(generator) => leave_loan_to(pool, generator, &connection, loan, make_lease),
            None => end_loan(pool, &connection, loan, Wake::AtOnce),
        }
        .map(|()| value),
        (Err(thrown), Some(loan)) => end_failed_loan(pool, thrown, &connection, loan),
        (failed, None) => finally(failed, || pool.run(&DROP_CONNECTION, &[(&connection).into()])),
    }
}

/// Runs the callback that has this slot's connection.
fn as_callback<T>(pool: &Pool, key: Key, callback: impl FnOnce() -> T) -> T {
    pool.waiters().as_callback(|task| {
        pool.books().details(key, |details| details.callback = Some(task));
        callback()
    })
}

/// A generator's code has yet to run.
fn leave_loan_to(
    pool: &Pool,
    generator: &Object,
    connection: &Connection,
    loan: Option<Loan>,
    make_lease: MakeLease,
) -> Outcome {
    if let Some(loan) = loan {
        pool.books().details(loan.key, |details| details.callback = None);
    }
    let lease = make_lease(pool, connection, loan);
    evict_if_still_lent(pool, lease.map(|lease| keep_while_generating(generator, lease)), connection, loan)
}

pub fn may_outlive_error(pool: &Pool, key: Key) -> Outcome<bool> {
    Ok(!pool.options()?.flag(&DROP_ON_ERROR)? && resetting::is_resettable(pool, key)? && !was_cancelled())
}

/// With `dropOnError` off, a connection that can be reset is given the chance.
fn end_failed_loan(pool: &Pool, thrown: Thrown, connection: &Connection, loan: Loan) -> Outcome<Value> {
    let release = |error| {
        let may_stay = may_outlive_error(pool, loan.key);
        rethrow(error).after(|| {
            if may_stay? && pool.books().is_current(loan) {
                pool.books().details(loan.key, |details| details.loan_end = LoanEnd::Failed);
                end_loan(pool, connection, Some(loan), Wake::Later)?;
            }
            Ok(())
        })
    };
    let thrown = catch_error(thrown).map_or_else(|thrown| thrown, release);
    evict_if_still_lent(pool, Err(thrown), connection, Some(loan))
}

/// There is no loan for a connection that an override has made up.
#[inline]
pub fn borrow_connected(pool: &Pool, terms: Terms) -> Outcome<(Connection, Option<Loan>)> {
    let is_stock = pool.is_stock(&GET_CONNECTION);
    let waited = match is_stock.then(|| warm::borrow(pool, false)).flatten() {
        Some((connection, loan)) => Some(Waited::Lent(connection, loan)),
        None if is_stock && terms.timeout.is_none() && terms.is_refused.is_none() && !may_need_deadline(pool)? => {
            waiting::wait_warm(pool)?
        }
        None => None,
    };
    let borrower = match waited {
        Some(Waited::Lent(connection, loan)) => match connection.is_connected() {
            Ok(true) if pool.books().phase(loan.key).is_some() => return Ok((connection, Some(loan))),
            Ok(_) => Borrower {
                lent: Some((connection, loan)).filter(|_| pool.books().is_current(loan)),
                ..Borrower::default()
            },
            Err(thrown) => {
                let thrown = closing::evict_after(pool, thrown, &connection, loan.key, Reason::Error);
                // Its destructor may throw too, and the first exception wins.
                return finally(Err(thrown), || discard(connection));
            }
        },
        Some(Waited::Woken(borrower)) => *borrower,
        None => Borrower::default(),
    };
    borrow_and_connect(pool, terms, borrower)
}

/// Whether the wait's deadline must bound a connect too. `Waited::Lent` does not carry it.
fn may_need_deadline(pool: &Pool) -> Outcome<bool> {
    Ok(settling::bounds_whole_borrow(pool)? && !building::connects_by_itself(pool)?)
}

/// If `borrower.lent` is set, that connection is known to be unconnected.
#[inline(never)]
fn borrow_and_connect(pool: &Pool, terms: Terms, borrower: Borrower) -> Outcome<(Connection, Option<Loan>)> {
    let never_waits = terms.timeout == Some(0.0);
    let patience = terms.timeout.filter(|_| !never_waits).map(|seconds| Patience::from_now(Some(seconds)));
    let borrower = Borrower { will_connect: true, never_waits, patience: patience.or(borrower.patience), ..borrower };
    let connection = settling::serve_borrower(pool, borrower, |borrower| {
        let connection = borrow_until_connected(pool, borrower);
        terms.is_refused.into_iter().for_each(|is_refused| is_refused.set(borrower.is_refused));
        connection
    })?;
    let loan = pool.books().loan_of(&connection);
    Ok((connection, loan))
}

fn borrow_until_connected(pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection> {
    let mut unconnected = borrower.lent.clone().map(|(connection, _)| connection);
    loop {
        let (is_unconnected, is_same_process) = (unconnected.is_some(), fork::Flag::raised());
        let connection = unconnected.take().map_or_else(|| steps().get_connection(pool, borrower), Ok)?;
        let Some(loan) = pool.books().loan_of(&connection) else {
            let is_connected = connection.is_connected();
            // An override may have forked after the pool lent it.
            pool.books();
            if is_connected.is_ok() && connection.membership() == Membership::Disowned && !is_same_process.get() {
                continue;
            }
            let connected = is_connected.and_then(|is| if is { Ok(()) } else { connection.run(&CONNECT, &[]) });
            let drop_it = |thrown| finally(Err(thrown), || pool.run(&DROP_CONNECTION, &[(&connection).into()]));
            return connected.or_else(drop_it).map(|()| connection);
        };
        borrower.lent = Some((connection.clone(), loan));
        let connected = match !is_unconnected && connection.is_connected()? {
            true if borrower.is_build_unproven => outage::prove_build(pool, borrower).map(|()| true),
            true => Ok(true),
            false => building::connect_in_hand(pool, borrower, &connection, loan.key),
        };
        match connected {
            Ok(true) if pool.books().phase(loan.key).is_some() => return Ok(connection),
            Ok(_) => {}
            Err(thrown) => {
                if let Some(other) = lending::fall_back(pool, borrower, thrown)? {
                    return Ok(other);
                }
            }
        }
        if settling::patience_of(pool, borrower)?.has_run_out() {
            return Err(settling::time_out(pool, borrower, refuse(Refusal::TimedOut)));
        }
    }
}

pub fn end_loan(pool: &Pool, connection: &Connection, loan: Option<Loan>, wake: Wake) -> Outcome {
    evict_if_still_lent(pool, releasing::release_to(AnyPool::of(pool), connection, wake), connection, loan)
}

/// If an override has thrown before it ended the loan, nobody else would end it.
pub fn evict_if_still_lent<T>(pool: &Pool, ended: Outcome<T>, lent: &Connection, loan: Option<Loan>) -> Outcome<T> {
    ended.map_err(|thrown| match loan.filter(|loan| pool.books().is_current(*loan)) {
        Some(loan) => closing::evict_after(pool, thrown, lent, loan.key, Reason::Error),
        None => thrown,
    })
}
