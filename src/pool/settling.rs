//! The beginning and the end of a borrower: its time limit, its refusals, and giving back what it still holds.

use super::borrower::{Borrower, Built, Patience};
use super::hooks::store;
use super::object::Pool;
use super::paused::Reentry;
use super::{closing, driver_call, gating, report, storing, waking};
use crate::connection::Connection;
use crate::engine::{Key, NEVER, Nanos, Obstacle, Phase, Reason, Refusal};
use crate::exceptions::{refuse, refuse_after};
use crate::options::WAIT_TIMEOUT;
use crate::os::{clock, fork};
use crate::zend::{Outcome, Thrown, finally};

/// Runs `steps` for a new caller, and then gives back whatever it still holds.
pub fn serve_borrower<T>(
    pool: &Pool,
    mut borrower: Borrower,
    steps: impl FnOnce(&mut Borrower) -> Outcome<T>,
) -> Outcome<T> {
    let outcome = steps(&mut borrower);
    let is_settled =
        borrower.permit.is_empty() && borrower.built.is_none() && borrower.wait.is_none() && borrower.probe.is_none();
    if is_settled && outcome.is_ok() && !waking::may_have_waiters(pool) && !pool.gates().is_host_wide() {
        return outcome;
    }
    let has_failed = outcome.is_err();
    finally(outcome, || settle(pool, borrower, has_failed))
}

/// Runs a step that userland called. If that was an override on its way to `parent::`, this is the
/// borrower that went in there. Otherwise it is a new one, which ends here.
pub fn as_step<T>(pool: &Pool, step: impl FnOnce(&mut Borrower) -> Outcome<T>) -> Outcome<T> {
    match pool.paused().unpause(|_, reentry| reentry != Reentry::Unrelated) {
        Some(paused) => pool.paused().resume(paused, step),
        None => serve_borrower(pool, Borrower::default(), step),
    }
}

fn settle(pool: &Pool, mut borrower: Borrower, has_failed: bool) -> Outcome {
    let is_same_process = fork::Flag::raised();
    pool.change(|ledger| ledger.give_up(&mut borrower.permit));
    stop_sleeping(pool, &mut borrower);
    if let Some(seconds) = borrower.wait.take().and_then(|wait| wait.seconds) {
        pool.change(|ledger| ledger.counters_mut().end_wait(seconds));
    }
    let settled = finally(gating::return_probe(pool, borrower.probe), || put_back_unused(pool, borrower.built.take()));
    let settled = finally(settled, || waking::serve(pool)).and_then(|()| gating::watch_host(pool));
    // Waking others may run userland code, and after a fork there the connection is the parent's.
    if borrower.lent.is_some() && !has_failed && !is_same_process.get() {
        return settled.and_then(|()| Err(refuse(Refusal::Cancelled)));
    }
    match borrower.lent.filter(|(_, loan)| (has_failed || settled.is_err()) && pool.books().is_current(*loan)) {
        Some((connection, loan)) => finally(settled, || closing::evict(pool, &connection, loan.key, Reason::Error)),
        None => settled,
    }
}

pub fn patience_of(pool: &Pool, borrower: &mut Borrower) -> Outcome<Patience> {
    match borrower.patience {
        Some(patience) => Ok(patience),
        None => Ok(*borrower.patience.insert(Patience::from_now(Some(pool.options()?.number(&WAIT_TIMEOUT)?)))),
    }
}

/// With a `driverTimeout`, or in a pool that `pool()` made, `waitTimeout` bounds the whole borrow.
pub fn bounds_whole_borrow(pool: &Pool) -> Outcome<bool> {
    Ok(pool.chores().is_ready_made() || driver_call::has_timeout(pool)?)
}

pub fn limit_of(pool: &Pool, borrower: &mut Borrower) -> Outcome<Nanos> {
    let is_borrowing = borrower.will_connect || pool.ledger(|ledger| ledger.permits().has(&borrower.permit));
    if is_borrowing { limit_of_borrow(pool, borrower) } else { Ok(NEVER) }
}

pub fn limit_of_borrow(pool: &Pool, borrower: &mut Borrower) -> Outcome<Nanos> {
    if bounds_whole_borrow(pool)? { Ok(patience_of(pool, borrower)?.deadline) } else { Ok(NEVER) }
}

/// The connection, if it is still kept for its borrower.
pub fn still_ready(pool: &Pool, built: Option<&Built>) -> Option<(Connection, Key)> {
    let key = built.map(|built| built.key).filter(|key| pool.books().phase(*key) == Some(Phase::Ready))?;
    Some((built?.connection.clone().or_else(|| pool.books().connection_at(key))?, key))
}

pub fn put_back_unused(pool: &Pool, built: Option<Built>) -> Outcome {
    let Some((connection, key)) = still_ready(pool, built.as_ref()) else {
        return Ok(());
    };
    let is_full = pool.stored_stack().is_some_and(|stack| store().would_overwrite(pool, &stack));
    match is_full && !pool.books().is_stacked(key) {
        true => closing::evict(pool, &connection, key, Reason::StackFull),
        false => storing::put_back(pool, &connection, key),
    }
}

/// Gives up the permit, for a caller that is about to wait.
pub fn give_up_permit(pool: &Pool, borrower: &mut Borrower) -> Outcome {
    if borrower.permit.is_empty() {
        return Ok(());
    }
    pool.change(|ledger| ledger.give_up(&mut borrower.permit));
    waking::serve(pool)
}

pub fn stop_sleeping(pool: &Pool, borrower: &mut Borrower) {
    if let Some(wait) = borrower.wait.as_mut().filter(|wait| wait.is_sleeper) {
        wait.is_sleeper = false;
        pool.gates().stop_blocking();
        pool.waiters().remove_sleeper(wait.arrival);
    }
}

pub fn refuse_borrower(pool: &Pool, borrower: &mut Borrower, refusal: Refusal) -> Thrown {
    if refusal != Refusal::ShutDown && borrower.wait.as_ref().is_none_or(|wait| wait.seconds.is_none()) {
        pool.change(|ledger| ledger.counters_mut().rejected += 1);
    }
    borrower.is_refused = true;
    refuse_after(refusal, pool.failures().last())
}

pub fn refuse_if_shut_down(pool: &Pool, borrower: &mut Borrower) -> Outcome {
    if pool.books().is_shut_down() { Err(refuse_borrower(pool, borrower, Refusal::ShutDown)) } else { Ok(()) }
}

pub fn refuse_if_impatient(pool: &Pool, borrower: &mut Borrower) -> Outcome {
    if borrower.never_waits { Err(refuse_borrower(pool, borrower, Refusal::NoneFree)) } else { Ok(()) }
}

/// Counts and logs the time-out that has been thrown.
pub fn time_out(pool: &Pool, borrower: &mut Borrower, thrown: Thrown) -> Thrown {
    borrower.is_refused = true;
    pool.change(|ledger| ledger.counters_mut().timeouts += 1);
    let log = if borrower.obstacle == Obstacle::NoPlace { report::log_timeout_for_place } else { report::log_timeout };
    thrown.after(|| log(pool))
}

/// For a borrower that is about to go round again. A first wait always gets its chance.
pub fn time_out_if_due(pool: &Pool, borrower: &mut Borrower, patience: Patience) -> Outcome {
    let has_tried = borrower.builds > 0 || borrower.wait.as_ref().is_some_and(|wait| wait.seconds.is_some());
    if has_tried && patience.has_run_out() { Err(time_out(pool, borrower, refuse(Refusal::TimedOut))) } else { Ok(()) }
}

/// Evicts a connection that the borrower had claimed. The borrower keeps its permit.
pub fn pass_over(pool: &Pool, borrower: &mut Borrower, connection: &Connection, key: Key, reason: Reason) -> Outcome {
    let limited = limit_of(pool, borrower).map(drop);
    finally(limited, || pool.with_paused(borrower, || closing::evict_and_log(pool, connection, key, reason)))?;
    move_on(pool, borrower)
}

pub fn move_on(pool: &Pool, borrower: &mut Borrower) -> Outcome {
    pool.change(|ledger| ledger.drop_claim(&mut borrower.permit));
    refuse_if_shut_down(pool, borrower)?;
    match limit_of(pool, borrower)? {
        limit if limit != NEVER && limit <= clock::monotonic() => {
            Err(time_out(pool, borrower, refuse(Refusal::TimedOut)))
        }
        _ => Ok(()),
    }
}
