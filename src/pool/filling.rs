//! Making connections ahead of demand.

use super::borrower::Borrower;
use super::hooks::steps;
use super::object::Pool;
use super::{building, gating, settling, waking};
use crate::engine::{Ledger, Obstacle, admit_filler, fill_gap, stack_capacity};
use crate::exceptions::{catch_error, refuse};
use crate::options::{MAX_SIZE, MIN_SIZE};
use crate::zend::{Outcome, rethrow};

/// Up to `minSize`. An open breaker is probed even above that.
pub fn refill(pool: &Pool) -> Outcome {
    let with_probe = if gating::is_breaker_open(pool)? { pool.ledger(Ledger::occupied) + 1 } else { 0 };
    fill_to(pool, pool.options()?.int(&MIN_SIZE)?.max(with_probe)).map(drop)
}

/// Never waits. False if an outage cut it short.
pub fn fill_to(pool: &Pool, size: i64) -> Outcome<bool> {
    let stack = pool.stack()?;
    let target = size.min(stack_capacity(pool.options()?.int(&MAX_SIZE)?, stack.is_single()));
    steps().total(pool)?;
    for _ in 0..fill_gap(target, pool.ledger(Ledger::occupied)).map_err(refuse)? {
        let (mut nobody, rules, demand) = (Borrower::default(), gating::rules(pool)?, waking::demand(pool, &stack)?);
        match pool
            .books()
            .decide(&rules, None, |ledger, gates| admit_filler(ledger, &mut nobody.permit, &demand, gates, target))
        {
            Ok(probe) => nobody.probe = probe,
            Err(obstacle) => return Ok(obstacle != Obstacle::Outage),
        }
        if !settling::serve_borrower(pool, nobody, |nobody| build_ahead(pool, nobody))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// False if it failed in an outage that the caller is not to feel.
fn build_ahead(pool: &Pool, nobody: &mut Borrower) -> Outcome<bool> {
    let is_probe = nobody.probe.is_some();
    match steps().create_connection(pool, nobody) {
        Err(thrown) if nobody.has_failed_build => {
            let error = catch_error(thrown)?;
            if !is_probe && !gating::is_in_grace(pool)? {
                return Err(rethrow(error));
            }
            building::log_failed_build(pool, &error).map(|()| false)
        }
        built => built.map(|()| true),
    }
}
