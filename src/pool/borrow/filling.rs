//! Making connections ahead of demand.

use super::Borrow;
use crate::engine::{Ledger, Obstacle, fill_gap, stack_capacity};
use crate::exceptions::{catch_error, refuse};
use crate::options::{MAX_SIZE, MIN_SIZE};
use crate::pool::{Pool, gates, total};
use crate::zend::{Outcome, rethrow};

/// Up to `minSize`. An open breaker is probed even above that.
pub fn refill(pool: &Pool) -> Outcome {
    let with_probe = if gates::is_breaker_open(pool)? { pool.ledger(Ledger::occupied) + 1 } else { 0 };
    fill_to(pool, pool.options()?.int(&MIN_SIZE)?.max(with_probe)).map(drop)
}

/// Never waits. False if an outage cut it short.
pub fn fill_to(pool: &Pool, size: i64) -> Outcome<bool> {
    let stack = pool.stack()?;
    let target = size.min(stack_capacity(pool.options()?.int(&MAX_SIZE)?, stack.is_single()));
    total::read(pool)?;
    for _ in 0..fill_gap(target, pool.ledger(Ledger::occupied)).map_err(refuse)? {
        let mut nobody = Borrow::new(pool);
        if let Some(obstacle) = nobody.admit_filler(&stack, target)? {
            return Ok(obstacle != Obstacle::Outage);
        }
        if !nobody.serve(Borrow::build_ahead)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Borrow<'_> {
    /// False if it failed in an outage that the caller is not to feel.
    fn build_ahead(&mut self) -> Outcome<bool> {
        let is_probe = self.state.probe.is_some();
        match self.call_create_connection() {
            Err(thrown) if self.state.has_failed_build => {
                let error = catch_error(thrown)?;
                if !is_probe && !gates::is_in_grace(self.pool)? {
                    return Err(rethrow(error));
                }
                gates::outage::log_failed_build(self.pool, &error).map(|()| false)
            }
            built => built.map(|()| true),
        }
    }
}
