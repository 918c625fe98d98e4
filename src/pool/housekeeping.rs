//! `init()`, `maintain()` and its timer, and what a borrow does in their place.

use super::borrower::Borrower;
use super::hooks::store;
use super::members::MAINTAIN;
use super::object::{IS_INITIALIZED, Pool};
use super::{closing, filling, gating, health, holding, leaks, outage, settling, storing, waking, yielding};
use crate::connection::Connection;
use crate::engine::{Capacity, Key, NEVER, Phase, Reason};
use crate::enums::Heartbeat;
use crate::exceptions::{catch_error, for_all_until_cancelled, report_uncaught};
use crate::options::{HEARTBEAT, MAX_SIZE, MIN_SIZE, TIMER_INTERVAL};
use crate::runtime::coroutine::for_any_loop;
use crate::stack;
use crate::zend::clock::Moment;
use crate::zend::{Callback, Object, Outcome, Value, discard, finally, for_all, referent, weak_reference};

pub fn init(pool: &Pool) -> Outcome {
    let fill = || {
        settling::refuse_if_shut_down(pool, &mut Borrower::default())?;
        // Some callers init before each borrow, so in an outage this leaves the probe to the borrow.
        Ok(!gating::is_breaker_open(pool)?
            && !could_keep_places_for_good(pool)?
            && filling::fill_to(pool, pool.options()?.int(&MAX_SIZE)?)?)
    };
    let is_done = !pool.flag(&IS_INITIALIZED)? && pool.chores().fill_and_start_timer(fill, || start_timer(pool))?;
    if is_done { pool.set(&IS_INITIALIZED, true) } else { Ok(()) }
}

/// Whether places that the pool took now might never be given to those who wait for them.
fn could_keep_places_for_good(pool: &Pool) -> Outcome<bool> {
    Ok(gating::rules(pool)?.has_host_limit() && pool.stack()?.with_queue().map_or(Ok(false), stack::may_never_watch)?)
}

fn start_timer(pool: &Pool) -> Outcome {
    let (interval, stack) = (pool.options()?.int(&TIMER_INTERVAL)?, pool.stack()?);
    if interval <= 0 || !stack.has_timer() || pool.books().is_shut_down() {
        return Ok(());
    }
    stack.start_timer(for_any_loop(Callback::new(&weak_reference(pool)?, tick)?)?, interval)
}

/// An error that left a timer would end the process, so none does.
fn tick(weak_pool: &Object, _: &[Value]) -> Outcome {
    let Some(pool) = referent(weak_pool).and_then(Pool::cast_owned) else {
        return Ok(());
    };
    let logged = pool
        .run(&MAINTAIN, &[])
        .or_else(|thrown| pool.log_error("Error while maintaining the pool", &catch_error(thrown)?));
    // The tick may be the last to hold the pool, whose destructor may throw too.
    report_uncaught(finally(logged, || discard(pool)))
}

/// Passes may overlap, so that one which is stuck in a connection holds up no other. Each keeps
/// off the connections that another has in hand.
pub fn maintain(pool: &Pool) -> Outcome {
    pool.chores().as_maintainer(|| make_rounds(pool))
}

fn make_rounds(pool: &Pool) -> Outcome {
    catch_up(pool)?;
    // If maxSize has grown, waiters should not have to sit through the pings.
    // An override of `totalCount()` may have another answer by now, which the next waiter will ask for.
    pool.change(|ledger| ledger.believe_total(ledger.total()));
    waking::serve(pool)?;
    let visit = |wanted: Phase, step: fn(&Pool, &Connection, Key) -> Outcome| {
        for_all_until_cancelled(pool.books().each_in(wanted), |(connection, key)| step(pool, &connection, key))
    };
    let steps: [&dyn Fn() -> Outcome; 4] = [
        &|| yielding::yield_idle(pool),
        &|| visit(Phase::Lent, leaks::warn_if_kept_long),
        &|| store().in_one_batch(pool, &|| visit(Phase::Idle, inspect)),
        &|| if pool.books().is_shut_down() { Ok(()) } else { filling::refill(pool) },
    ];
    for_all_until_cancelled(steps, |step| step())
}

/// Settles what has happened behind the pool's back, before it reports on itself.
pub fn catch_up(pool: &Pool) -> Outcome {
    outage::count_overdue_builds(pool)?;
    take_back_unreported(pool)?;
    leaks::reclaim_leaked(pool, &mut Borrower::default()).map(drop)
}

/// Takes back the connections that have come free without a call of the pool's.
pub fn take_back_unreported(pool: &Pool) -> Outcome {
    for_all(std::iter::from_fn(|| pool.chores().take_destroyed_lease()), |end| end.call_closure(&[]).map(drop))?;
    holding::take_back_unheld_and_serve(pool)
}

/// What a borrow does first, because nothing else may ever come to do it.
pub fn do_chores(pool: &Pool, borrower: &mut Borrower) -> Outcome {
    let chores = pool.chores();
    if chores.due() == NEVER || Moment::now().monotonic < chores.due() {
        return Ok(());
    }
    let checks_expiry = chores.begin_expiry_check(Moment::now().monotonic);
    settling::limit_of_borrow(pool, borrower)?;
    chores.finish();
    let done = pool.with_paused(borrower, || {
        take_back_unreported(pool)?;
        if checks_expiry { store().in_one_batch(pool, &|| close_expired_surplus(pool)) } else { Ok(()) }
    });
    if done.is_err() || !pool.holds().is_empty() {
        chores.make_due();
    }
    done
}

/// Under `lifo`, light traffic never reaches the bottom of the stack.
fn close_expired_surplus(pool: &Pool) -> Outcome {
    for_all_until_cancelled(pool.books().each_in(Phase::Idle), |(connection, key)| {
        let options = pool.options()?;
        let min_size = options.int(&MIN_SIZE)?;
        if pool.ledger(|ledger| ledger.slots().count(Phase::Idle) <= 1 || Capacity(ledger).surplus(min_size) == 0) {
            return Ok(());
        }
        match health::expiry(pool, &connection, key, &options, Moment::now())? {
            // A getter may have let somebody borrow it.
            Some(reason) if pool.books().phase(key) == Some(Phase::Idle) => {
                closing::evict_and_log(pool, &connection, key, reason)
            }
            _ => Ok(()),
        }
    })
}

/// The connection keeps its place in the stack meanwhile, and no borrower can have it.
fn inspect(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    if !pool.change(|ledger| ledger.at(key).inspect()) {
        return Ok(());
    }
    let examined = pool.options().and_then(|options| {
        let expiry = health::expiry(pool, connection, key, &options, Moment::now())?;
        let (max_size, wants_ping) = (options.int(&MAX_SIZE)?, options.is_case(&HEARTBEAT, Heartbeat::Intervals)?);
        let is_surplus = pool.ledger(|ledger| Capacity(ledger).surplus(max_size)) > 0;
        Ok((expiry.or(is_surplus.then_some(Reason::StackFull)), wants_ping))
    });
    match examined {
        Ok((Some(reason), _)) => closing::evict_and_log(pool, connection, key, reason),
        Ok((None, wants_ping)) if wants_ping || pool.books().is_in_doubt(key) => {
            check_idle(pool, connection, key, wants_ping)
        }
        Ok((None, _)) => end_inspection(pool, connection, key),
        Err(thrown) => Err(closing::evict_after(pool, thrown, connection, key, Reason::Error)),
    }
}

fn check_idle(pool: &Pool, connection: &Connection, key: Key, wants_ping: bool) -> Outcome {
    let error = match health::check(pool, connection, key, NEVER, wants_ping).map_err(catch_error) {
        Ok(None) => return Ok(()),
        Ok(Some(true)) => return end_inspection(pool, connection, key),
        Ok(Some(false)) => None,
        Err(Ok(error)) => Some(error),
        Err(Err(thrown)) => return Err(closing::evict_after(pool, thrown, connection, key, Reason::PingFailed)),
    };
    closing::evict(pool, connection, key, Reason::PingFailed)?;
    match error {
        Some(error) => pool.log_error("Error while pinging connection", &error),
        None => pool.log_event("heartbeat ping failed and disconnected", connection),
    }
}

fn end_inspection(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    finally(storing::put_back(pool, connection, key), || waking::serve(pool))
}
