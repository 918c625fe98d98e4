//! Making connections ahead of demand: `init()`, and the refill of `maintain()`.

use super::Pool;
use super::borrower::Borrower;
use super::class::IS_INITIALIZED;
use crate::classes::options::{MAX_SIZE, MIN_SIZE};
use crate::engine::{Ledger, Obstacle, fill_gap, stack_capacity};
use crate::exceptions::{catch_error, refuse};
use crate::zend::{Outcome, finally, rethrow};

impl Pool {
    pub(super) fn init(&self) -> Outcome {
        self.notice_fork()?;
        if self.flag(&IS_INITIALIZED)? || self.data().is_filling.replace(true) {
            return Ok(());
        }
        // Some callers init before each borrow, so in an outage this leaves the probe to the borrow.
        let fill = || {
            Ok(!self.is_breaker_open()?
                && !self.could_keep_places_for_good()?
                && self.fill_to(self.options()?.int(&MAX_SIZE)?)?)
        };
        // The timer is what fills a pool whose server was down at first.
        let has_timer = &self.data().has_timer_from_failed_init;
        let start_timer = || if has_timer.get() { Ok(()) } else { self.start_timer().map(|()| has_timer.set(true)) };
        let is_done = finally(self.refuse_if_shut_down(&mut Borrower::default()).and_then(|()| fill()), start_timer);
        self.data().is_filling.set(false);
        if !is_done? {
            return Ok(());
        }
        has_timer.set(false);
        self.set(&IS_INITIALIZED, true)
    }

    /// Up to `minSize`. An open breaker is probed even above that.
    pub(super) fn refill(&self) -> Outcome {
        let with_probe = if self.is_breaker_open()? { self.ledger(Ledger::occupied) + 1 } else { 0 };
        self.fill_to(self.options()?.int(&MIN_SIZE)?.max(with_probe)).map(drop)
    }

    /// Never waits. False if an outage cut it short.
    fn fill_to(&self, size: i64) -> Outcome<bool> {
        let stack = self.stack()?;
        let target = size.min(stack_capacity(self.options()?.int(&MAX_SIZE)?, stack.is_single()));
        self.total()?;
        for _ in 0..fill_gap(target, self.ledger(Ledger::occupied)).map_err(refuse)? {
            let (mut nobody, rules, demand) = (Borrower::default(), self.rules()?, self.demand(&stack)?);
            match self
                .decide(&rules, None, |ledger, gates| ledger.admit_spare(&mut nobody.permit, &demand, gates, target))
            {
                Ok(probe) => nobody.probe = probe,
                Err(obstacle) => return Ok(obstacle != Obstacle::Outage),
            }
            if !self.serve_borrower(nobody, |nobody| self.build_spare(nobody))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// False if it failed in an outage that the caller is not to feel.
    fn build_spare(&self, nobody: &mut Borrower) -> Outcome<bool> {
        let is_probe = nobody.probe.is_some();
        match self.call_create_connection(nobody) {
            Err(thrown) if nobody.has_failed_build => {
                let error = catch_error(thrown)?;
                if !is_probe && !self.is_in_grace()? {
                    return Err(rethrow(error));
                }
                self.log_failed_build(&error).map(|()| false)
            }
            built => built.map(|()| true),
        }
    }
}
