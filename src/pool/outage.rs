//! Counting failed builds, and closing the breaker after one that works.

use super::borrower::Borrower;
use super::object::Pool;
use super::{gating, waking};
use crate::drivers::errors::strip_arguments;
use crate::engine::{Failure, Probe, Refusal};
use crate::exceptions::{is_cancellation, refuse, wraps_end_of_task};
use crate::options::MAX_SIZE;
use crate::os::clock;
use crate::runtime::coroutine::was_cancelled;
use crate::zend::{Object, Outcome, Thrown, catch, finally, for_all, rethrow};

/// Counts the exception under way as a failed build, unless it is a cancellation. `free_slot`
/// comes after that, so that no waiter builds before the breaker knows.
pub fn fail_build(
    pool: &Pool,
    borrower: &mut Borrower,
    thrown: Thrown,
    is_of_connect: bool,
    free_slot: impl FnOnce(&mut Borrower) -> Outcome,
) -> Thrown {
    let error = catch(thrown);
    let is_failure =
        error.as_ref().is_ok_and(|error| !is_cancellation(error) && !wraps_end_of_task(error)) && !was_cancelled();
    let has_opened = match &error {
        Ok(error) if is_failure && !borrower.is_failure_counted => {
            count_failure(pool, error, borrower.probe.take(), is_of_connect)
        }
        _ => Ok(false),
    };
    let thrown = error.map_or_else(|thrown| thrown, rethrow).after(|| free_slot(borrower));
    let logged = || if has_opened? { pool.with_paused(borrower, || log_opening(pool)) } else { Ok(()) };
    // The task may have been cancelled meanwhile, and then that is the exception under way.
    let under_way = catch(thrown.after(logged));
    borrower.has_failed_build = is_failure && under_way.as_ref().is_ok_and(|error| !wraps_end_of_task(error));
    under_way.map_or_else(|thrown| thrown, rethrow)
}

/// True if that opens the breaker.
fn count_failure(pool: &Pool, error: &Object, probe: Option<Probe>, is_of_connect: bool) -> Outcome<bool> {
    pool.change(|ledger| ledger.counters_mut().create_failures += 1);
    let rules = gating::rules(pool)?;
    if rules.has_breaker() {
        // They would keep the caller's leases and handles alive.
        strip_arguments(error)?;
        let _earlier = pool.failures().replace_last(Some(error.clone()));
    }
    let failure = Failure { probe, is_of_connect, jitter: crate::os::random().f64() };
    gating::ask_breaker(pool, |breaker, gates| breaker.fail(gates.now, rules.threshold, rules.grace, failure))
}

fn log_opening(pool: &Pool) -> Outcome {
    let threshold = gating::rules(pool)?.threshold;
    let message = format!("The breaker opened after {threshold} failed builds in a row: only probes start for now.");
    pool.warn(message, None)
}

/// No timer runs for these, so each call that the breaker matters to looks for them.
pub fn count_overdue_builds(pool: &Pool) -> Outcome {
    if !pool.failures().has_left_builds() {
        return Ok(());
    }
    for_all(pool.failures().take_left_builds(clock::monotonic()), |probe| {
        match count_failure(pool, &catch(refuse(Refusal::DriverTimedOut))?, probe, false)? {
            true => finally(waking::serve(pool), || log_opening(pool)),
            false => Ok(()),
        }
    })
}

/// The borrower's build has worked, its connect included.
pub fn prove_build(pool: &Pool, borrower: &mut Borrower) -> Outcome {
    (borrower.probe, borrower.is_build_unproven) = (None, false);
    if !gating::rules(pool)?.has_breaker() {
        return Ok(());
    }
    let max_size = pool.options()?.int(&MAX_SIZE)?;
    let is_full = pool.gates().is_host_wide() || pool.ledger(|ledger| ledger.occupied() >= max_size);
    let has_last_slot = borrower.will_connect && is_full;
    pool.with_paused(borrower, || close_breaker(pool, has_last_slot))
}

/// After a build that worked, or `retireAll()`. A logger that borrows would wait for a caller that
/// `has_last_slot`, so it is then told at the end of that loan.
pub fn close_breaker(pool: &Pool, has_last_slot: bool) -> Outcome {
    let _failure = pool.failures().replace_last(None);
    if !gating::ask_breaker(pool, |breaker, _| breaker.close())? {
        return Ok(());
    }
    pool.failures().replace_untold_recovery(true);
    finally(waking::serve(pool), || if has_last_slot { Ok(()) } else { tell_of_closing(pool) })
}

#[inline]
pub fn tell_of_closing(pool: &Pool) -> Outcome {
    let logger = if pool.failures().replace_untold_recovery(false) { pool.logger()? } else { None };
    logger.map_or(Ok(()), |logger| logger.info("The breaker closed: builds may start again.".into()))
}
