//! `init()`, `maintain()` and its timer, and what a borrow does in their place.

mod chores;
pub mod shutdown;

pub use chores::Chores;

use super::borrow::{self, Borrow};
use super::gates::{self, outage};
use super::hand::InHand;
use super::members::MAINTAIN;
use super::{IS_INITIALIZED, Pool, holds, leaks, queue, total};
use crate::engine::{Capacity, NEVER, Phase, Reason};
use crate::enums::Heartbeat;
use crate::exceptions::{catch_error, for_all_until_cancelled, report_uncaught};
use crate::options::{HEARTBEAT, MAX_SIZE, MIN_SIZE, TIMER_INTERVAL};
use crate::runtime::coroutine::for_any_loop;
use crate::stack;
use crate::zend::clock::Moment;
use crate::zend::{Callback, Object, Outcome, Value, discard, finally, for_all, referent, weak_reference};

pub fn init(pool: &Pool) -> Outcome {
    let fill = || {
        Borrow::new(pool).refuse_if_shut_down()?;
        // Some callers init before each borrow, so in an outage this leaves the probe to the borrow.
        Ok(!gates::is_breaker_open(pool)?
            && !could_keep_places_for_good(pool)?
            && borrow::fill_to(pool, pool.options()?.int(&MAX_SIZE)?)?)
    };
    let is_done = !pool.flag(&IS_INITIALIZED)? && pool.chores().fill_and_start_timer(fill, || start_timer(pool))?;
    if is_done { pool.set(&IS_INITIALIZED, true) } else { Ok(()) }
}

/// Whether places that the pool took now might never be given to those who wait for them.
fn could_keep_places_for_good(pool: &Pool) -> Outcome<bool> {
    Ok(gates::rules(pool)?.has_host_limit() && pool.stack()?.with_queue().map_or(Ok(false), stack::may_never_watch)?)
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
    total::forget_belief(pool);
    queue::serve(pool)?;
    let visit = |wanted: Phase, step: fn(InHand) -> Outcome| {
        for_all_until_cancelled(pool.books().each_in(wanted), |(connection, key)| step(pool.in_hand(&connection, key)))
    };
    let steps: [&dyn Fn() -> Outcome; 4] = [
        &|| gates::yield_idle(pool),
        &|| visit(Phase::Lent, leaks::warn_if_kept_long),
        &|| pool.store().in_one_batch(|| visit(Phase::Idle, inspect)),
        &|| if pool.books().is_shut_down() { Ok(()) } else { borrow::refill(pool) },
    ];
    for_all_until_cancelled(steps, |step| step())
}

/// Settles what has happened behind the pool's back, before it reports on itself.
pub fn catch_up(pool: &Pool) -> Outcome {
    outage::count_overdue_builds(pool)?;
    take_back_unreported(pool)?;
    leaks::reclaim_leaked(&mut Borrow::new(pool)).map(drop)
}

/// Takes back the connections that have come free without a call of the pool's.
pub fn take_back_unreported(pool: &Pool) -> Outcome {
    for_all(std::iter::from_fn(|| pool.chores().take_destroyed_lease()), |end| end.call_closure(&[]).map(drop))?;
    holds::take_back_unheld_and_serve(pool)
}

/// What a borrow does first, because nothing else may ever come to do it.
pub fn do_chores(borrow: &mut Borrow) -> Outcome {
    let (pool, chores) = (borrow.pool(), borrow.pool().chores());
    if chores.due() == NEVER || Moment::now().monotonic < chores.due() {
        return Ok(());
    }
    let checks_expiry = chores.begin_expiry_check(Moment::now().monotonic);
    borrow.deadline()?;
    chores.finish();
    let done = borrow.paused_for(|| {
        take_back_unreported(pool)?;
        if checks_expiry { pool.store().in_one_batch(|| close_expired_surplus(pool)) } else { Ok(()) }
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
        let hand = pool.in_hand(&connection, key);
        match hand.expiry(&options, Moment::now())? {
            // A getter may have let somebody borrow it.
            Some(reason) if hand.phase() == Some(Phase::Idle) => hand.evict_and_log(reason),
            _ => Ok(()),
        }
    })
}

fn inspect(hand: InHand) -> Outcome {
    if !hand.begin_inspection() {
        return Ok(());
    }
    let pool = hand.pool();
    let examined = pool.options().and_then(|options| {
        let expiry = hand.expiry(&options, Moment::now())?;
        let (max_size, wants_ping) = (options.int(&MAX_SIZE)?, options.is_case(&HEARTBEAT, Heartbeat::Intervals)?);
        let is_surplus = pool.ledger(|ledger| Capacity(ledger).surplus(max_size)) > 0;
        Ok((expiry.or(is_surplus.then_some(Reason::StackFull)), wants_ping))
    });
    match hand.or_evict(examined)? {
        (Some(reason), _) => hand.evict_and_log(reason),
        (None, wants_ping) if wants_ping || pool.books().is_in_doubt(hand.key()) => check_idle(hand, wants_ping),
        (None, _) => hand.put_back_and_serve(),
    }
}

fn check_idle(hand: InHand, wants_ping: bool) -> Outcome {
    let error = match hand.check(NEVER, wants_ping).map_err(catch_error) {
        Ok(None) => return Ok(()),
        Ok(Some(true)) => return hand.put_back_and_serve(),
        Ok(Some(false)) => None,
        Err(Ok(error)) => Some(error),
        Err(Err(thrown)) => return Err(hand.evict_after(thrown, Reason::PingFailed)),
    };
    let (pool, connection) = (hand.pool(), hand.connection());
    hand.evict(Reason::PingFailed)?;
    match error {
        Some(error) => pool.log_error("Error while pinging connection", &error),
        None => pool.log_event("heartbeat ping failed and disconnected", connection),
    }
}
