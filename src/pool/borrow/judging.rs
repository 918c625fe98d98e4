//! What a build or a connect tells the breaker, and builds that go on without their callers.

use super::building::connects_by_itself;
use super::{Borrow, State};
use crate::engine::{Key, Nanos, Reason, Refusal};
use crate::exceptions::{is_cancellation, refuse, wraps_end_of_task};
use crate::options::MAX_SIZE;
use crate::os::clock;
use crate::pool::gates::{self, outage};
use crate::pool::hand::InHand;
use crate::pool::{Pool, queue};
use crate::runtime::coroutine::was_cancelled;
use crate::zend::{Outcome, Thrown, catch, finally, rethrow};

impl<'a> Borrow<'a> {
    /// A builder that only makes an object says nothing of the server, if a connect is still to come.
    pub(super) fn judge_build(&mut self, is_for_caller: bool) -> Outcome {
        if !gates::rules(self.pool)?.has_breaker() {
            return Ok(());
        }
        let is_connect_to_come = match is_for_caller {
            true => self.state.will_connect,
            false => gates::ask_breaker(self.pool, |breaker, _| breaker.blames_connect())?,
        };
        self.state.is_build_unproven = is_connect_to_come && !connects_by_itself(self.pool)?;
        if self.state.is_build_unproven { Ok(()) } else { self.prove_build() }
    }

    /// Its build has worked, the connect included.
    pub(super) fn prove_build(&mut self) -> Outcome {
        let pool = self.pool;
        (self.state.probe, self.state.is_build_unproven) = (None, false);
        if !gates::rules(pool)?.has_breaker() {
            return Ok(());
        }
        let max_size = pool.options()?.int(&MAX_SIZE)?;
        let is_full = pool.gates().is_host_wide() || pool.ledger(|ledger| ledger.occupied() >= max_size);
        let has_last_slot = self.state.will_connect && is_full;
        self.paused_for(|| outage::close_breaker(pool, has_last_slot))
    }

    /// Counts the exception under way as a failed build, unless it is a cancellation. `free_slot`
    /// comes after that, so that no waiter builds before the breaker knows.
    pub(super) fn fail_build(
        &mut self,
        thrown: Thrown,
        is_of_connect: bool,
        free_slot: impl FnOnce(&mut Self) -> Outcome,
    ) -> Thrown {
        let (pool, error) = (self.pool, catch(thrown));
        let is_failure =
            error.as_ref().is_ok_and(|error| !is_cancellation(error) && !wraps_end_of_task(error)) && !was_cancelled();
        let has_opened = match &error {
            Ok(error) if is_failure && !self.state.is_failure_counted => {
                outage::count_failure(pool, error, self.state.probe.take(), is_of_connect)
            }
            _ => Ok(false),
        };
        let thrown = error.map_or_else(|thrown| thrown, rethrow).after(|| free_slot(self));
        let logged = || if has_opened? { self.paused_for(|| outage::log_opening(pool)) } else { Ok(()) };
        // The task may have been cancelled meanwhile, and then that is the exception under way.
        let under_way = catch(thrown.after(logged));
        self.state.has_failed_build = is_failure && under_way.as_ref().is_ok_and(|error| !wraps_end_of_task(error));
        under_way.map_or_else(|thrown| thrown, rethrow)
    }

    pub(super) fn fail_connect(&mut self, thrown: Thrown, hand: InHand) -> Thrown {
        self.fail_build(thrown, true, |borrow| borrow.paused_for(|| hand.evict(Reason::ConnectFailed)))
    }

    /// The build goes on in the background. Returns what its caller gets instead.
    pub(super) fn give_up_on_build(&mut self, key: Key, waited: Outcome, due: Nanos) -> Thrown {
        self.leave_slot();
        // A scheduler with a clock of its own may say that time is up before the real clock does.
        let is_overdue = waited.is_ok()
            && self.state.patience.is_none_or(|patience| due <= patience.deadline.max(clock::monotonic()));
        if !is_overdue {
            self.pool.failures().leave_build(key, due, self.state.probe.take());
            return waited.err().unwrap_or_else(|| self.time_out());
        }
        self.fail_build(refuse(Refusal::DriverTimedOut), false, |borrow| queue::serve(borrow.pool))
    }

    /// Ends, for nobody in particular, a build that its caller has left.
    pub(super) fn finish_left_build(
        pool: &'a Pool,
        key: Key,
        outcome: Outcome,
        finish: impl FnOnce(&mut Self, Outcome) -> Outcome,
    ) -> Outcome {
        let has_worked = outcome.is_ok();
        let counted = finally(outcome, || outage::count_overdue_builds(pool));
        let left = pool.failures().find_left_build(key);
        let state = State { probe: left.unwrap_or_default(), is_failure_counted: left.is_err(), ..State::default() };
        Self { pool, state }.serve(|nobody| match counted {
            Err(thrown) if has_worked => finally(Err(thrown), || finish(nobody, Ok(()))),
            outcome => finish(nobody, outcome),
        })
    }
}
