//! Counting failed builds, and closing the breaker after one that works.

pub use super::failures::Failures;
use crate::drivers::errors::strip_arguments;
use crate::engine::{Failure, Probe, Refusal};
use crate::exceptions::refuse;
use crate::os::clock;
use crate::pool::{Pool, gates, queue};
use crate::zend::{Object, Outcome, catch, finally, for_all};

/// True if that opens the breaker.
pub fn count_failure(pool: &Pool, error: &Object, probe: Option<Probe>, is_of_connect: bool) -> Outcome<bool> {
    pool.books().count(|counters| counters.create_failures += 1);
    let rules = gates::rules(pool)?;
    if rules.has_breaker() {
        // They would keep the caller's leases and handles alive.
        strip_arguments(error)?;
        let _earlier = pool.failures().replace_last(Some(error.clone()));
    }
    let failure = Failure { probe, is_of_connect, jitter: crate::os::random().f64() };
    gates::ask_breaker(pool, |breaker, gates| breaker.fail(gates.now, rules.threshold, rules.grace, failure))
}

pub fn log_failed_build(pool: &Pool, error: &Object) -> Outcome {
    pool.log_error("Error while creating a connection", error)
}

pub fn log_opening(pool: &Pool) -> Outcome {
    let threshold = gates::rules(pool)?.threshold;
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
            true => finally(queue::serve(pool), || log_opening(pool)),
            false => Ok(()),
        }
    })
}

/// After a build that worked, or `retireAll()`. A logger that borrows would wait for a caller that
/// `has_last_slot`, so it is then told at the end of that loan.
pub fn close_breaker(pool: &Pool, has_last_slot: bool) -> Outcome {
    let _failure = pool.failures().replace_last(None);
    if !gates::ask_breaker(pool, |breaker, _| breaker.close())? {
        return Ok(());
    }
    pool.failures().replace_untold_recovery(true);
    finally(queue::serve(pool), || if has_last_slot { Ok(()) } else { tell_of_closing(pool) })
}

#[inline]
pub fn tell_of_closing(pool: &Pool) -> Outcome {
    let logger = if pool.failures().replace_untold_recovery(false) { pool.logger()? } else { None };
    logger.map_or(Ok(()), |logger| logger.info("The breaker closed: builds may start again.".into()))
}
