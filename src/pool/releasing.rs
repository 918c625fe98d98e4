//! `release()`: a connection comes back, to be stored or evicted.

use super::any_pool::AnyPool;
use super::hooks::{steps, store};
use super::members::RELEASE;
use super::object::Pool;
use super::ownership::Ownership;
use super::resetting::Complaint;
use super::waking::Wake;
use super::{closing, forks, holding, ownership, resetting, storing, waking, warm, yielding};
use crate::connection::{self, Connection, Membership, NativeConnection, POOL, STATE};
use crate::engine::{self, Key, Phase, Reason, Refusal, Returned};
use crate::enums::State;
use crate::exceptions::refuse;
use crate::options::{MAX_SIZE, MAX_USES, PING_AFTER};
use crate::zend::clock::Moment;
use crate::zend::hint::likely;
use crate::zend::{Outcome, finally};

/// `AbstractConnection::release()`.
#[inline(always)]
pub fn release_connection(connection: &NativeConnection, force: impl FnOnce() -> bool) -> Outcome {
    let Some((pool, returned)) = warm::pool_of(connection) else {
        return release_to_own_pool(connection, force());
    };
    let pool = Pool::cast(&pool).expect("`pool_of` has checked");
    match warm::release(pool, returned) {
        Some(has_waiters) if likely(!has_waiters) => Ok(()),
        Some(_) => waking::serve(pool),
        None => release_to_own_pool(connection, force()),
    }
}

#[inline(never)]
fn release_to_own_pool(native: &NativeConnection, force: bool) -> Outcome {
    let Some(pool) = native.referent(&POOL)? else {
        return match native.data().membership.get() {
            Membership::Dropped | Membership::Disowned => Ok(()),
            _ => Err(refuse(Refusal::NoPool)),
        };
    };
    let is_due = force
        || native.is_case(&STATE, State::Active)?
        || (native.is_case(&STATE, State::Abandoned)? && Pool::lender_of(native).is_some());
    match pool.filter(|_| is_due) {
        Some(pool) => release_to(AnyPool::of(&pool), Connection::of(native), Wake::Later),
        None => Ok(()),
    }
}

/// A new connection's first release.
pub fn release_by_force(connection: &Connection) -> Outcome {
    match connection.stock(&connection::RELEASE) {
        Some(stock) => release_to_own_pool(stock, true),
        None => connection.run(&connection::RELEASE, &[true.into()]),
    }
}

/// Goes through any override of `release()`.
#[inline(always)]
pub fn release_to(pool: &AnyPool, connection: &Connection, wake: Wake) -> Outcome {
    match pool.stock(&RELEASE) {
        Some(pool) => release(pool, connection, wake),
        None => pool.run(&RELEASE, &[connection.into()]),
    }
}

/// `AbstractPool::release()`.
#[inline(always)]
pub fn release(pool: &Pool, connection: &Connection, wake: Wake) -> Outcome {
    match warm::as_returned(connection).and_then(|returned| warm::release(pool, returned)) {
        Some(has_waiters) if likely(!has_waiters) => Ok(()),
        Some(_) => waking::serve_as(pool, wake),
        None => judge_and_store(pool, connection, wake),
    }
}

#[inline(never)]
fn judge_and_store(pool: &Pool, connection: &Connection, wake: Wake) -> Outcome {
    forks::enter(pool)?;
    let Some((key, returned)) = take_back(pool, connection)? else {
        return Ok(());
    };
    let mut complaint = None;
    let fault = judge(pool, connection, key, returned, &mut complaint);
    let mut is_held = false;
    let fault = fault.and_then(|fault| match fault {
        None => {
            connection.set_state(State::Inactive)?;
            is_held = returned == Returned::FromBorrower && holding::must_hold_back(pool, connection)?;
            find_room(pool, key, returned, is_held)
        }
        fault => Ok(fault),
    });
    let stored = match fault.map_err(|thrown| closing::evict_after(pool, thrown, connection, key, Reason::Error))? {
        _ if pool.books().phase(key) == Some(Phase::Overdue) => Ok(()),
        Some(Reason::MaxUses) => closing::evict_and_log(pool, connection, key, Reason::MaxUses),
        Some(reason) => closing::evict(pool, connection, key, reason),
        None if returned == Returned::NewForBorrower => pool
            .change(|ledger| ledger.at(key).keep_ready())
            .or_else(|reason| closing::evict(pool, connection, key, reason)),
        None if is_held => holding::hold_back(pool, connection, key),
        None => finally(storing::put_back(pool, connection, key), || waking::serve_as(pool, wake)),
    };
    let Some(complaint) = complaint else { return stored };
    finally(stored, || pool.warn(complaint, None))
}

/// Takes in a released connection. `None` if it is not out, as on a second release.
fn take_back(pool: &Pool, connection: &Connection) -> Outcome<Option<(Key, Returned)>> {
    let key = match ownership::of(pool, connection)? {
        Ownership::Ours(key) => key,
        Ownership::Stray => ownership::adopt_if_room(pool, connection)?,
        Ownership::Dropped => return Ok(None),
        Ownership::Foreign => return Err(refuse(Refusal::ForeignConnection)),
    };
    if let Some(returned) = pool.change(|ledger| ledger.at(key).take_back()) {
        return Ok(Some((key, returned)));
    }
    Ok(store().recover_popped(pool, connection, key)?.then_some((key, Returned::FromBorrower)))
}

/// Says why the connection has to go, if it does. One from a borrower is reset.
fn judge(
    pool: &Pool,
    connection: &Connection,
    key: Key,
    returned: Returned,
    complaint: &mut Complaint,
) -> Outcome<Option<Reason>> {
    let is_used = returned == Returned::FromBorrower;
    let is_worn_out = steps().is_worn_out(pool, connection)?;
    if !is_worn_out && connection.is_in(State::Abandoned)? {
        return Ok(Some(Reason::Abandoned));
    }
    let must_yield =
        !is_worn_out && is_used && pool.gates().is_host_wide() && yielding::must_yield(pool, &pool.stack()?)?;
    let due = is_worn_out.then_some(Reason::MaxUses).or(must_yield.then_some(Reason::Yielded));
    if !is_used || (due.is_some() && connection.ready_made().is_none()) {
        return Ok(due);
    }
    // A ready-made connection is reset all the same, to tell of a lost write. And its holder may still read.
    due.into_iter().for_each(|reason| pool.change(|ledger| ledger.at(key).mark(reason)));
    let fault = resetting::reset(pool, connection, key, complaint)?;
    Ok(if fault.is_none() && holding::must_hold_back(pool, connection)? { None } else { fault.or(due) })
}

/// Says why not, if the stack has no room for it.
fn find_room(pool: &Pool, key: Key, returned: Returned, is_held: bool) -> Outcome<Option<Reason>> {
    if returned == Returned::NewForBorrower {
        return Ok(None);
    }
    let (options, stack) = (pool.options()?, pool.stack()?);
    if options.number(&PING_AFTER)? > 0.0 {
        pool.books().details(key, |details| details.since = Moment::now().monotonic);
    }
    Ok((!is_held && store().is_full(pool, &stack, options.int(&MAX_SIZE)?)?).then_some(Reason::StackFull))
}

pub fn is_worn_out(pool: &Pool, connection: &Connection) -> Outcome<bool> {
    Ok(engine::is_worn_out(connection.uses()?, pool.options()?.int(&MAX_USES)?))
}
