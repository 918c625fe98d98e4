//! A borrow's time limit, and the ways in which it is refused.

use super::{Borrow, Patience};
use crate::engine::{NEVER, Nanos, Obstacle, Refusal, refuse_waiter};
use crate::exceptions::{refuse, refuse_after};
use crate::options::{MAX_WAIT, WAIT_TIMEOUT};
use crate::os::clock;
use crate::pool::{Pool, driver_call, report};
use crate::zend::{Outcome, Thrown};

/// With a `driverTimeout`, or in a pool that `pool()` made, `waitTimeout` bounds the whole borrow.
pub(super) fn bounds_whole_borrow(pool: &Pool) -> Outcome<bool> {
    Ok(pool.chores().is_ready_made() || driver_call::has_timeout(pool)?)
}

impl Borrow<'_> {
    pub(super) fn patience(&mut self) -> Outcome<Patience> {
        if let Some(patience) = self.state.patience {
            return Ok(patience);
        }
        Ok(*self.state.patience.insert(Patience::from_now(Some(self.pool.options()?.number(&WAIT_TIMEOUT)?))))
    }

    /// When the whole borrow must end. The first call starts that time.
    pub fn deadline(&mut self) -> Outcome<Nanos> {
        if bounds_whole_borrow(self.pool)? { Ok(self.patience()?.deadline) } else { Ok(NEVER) }
    }

    /// When a driver call must end. One that a subclass makes for itself has no limit.
    pub(super) fn limit(&mut self) -> Outcome<Nanos> {
        if self.state.will_connect || self.has_permit() { self.deadline() } else { Ok(NEVER) }
    }

    pub(super) fn refuse(&mut self, refusal: Refusal) -> Thrown {
        if refusal != Refusal::ShutDown && !self.state.was_suspended() {
            self.pool.books().count(|counters| counters.rejected += 1);
        }
        self.state.is_refused = true;
        refuse_after(refusal, self.pool.failures().last())
    }

    pub fn refuse_if_shut_down(&mut self) -> Outcome {
        if self.pool.books().is_shut_down() { Err(self.refuse(Refusal::ShutDown)) } else { Ok(()) }
    }

    pub(super) fn refuse_if_impatient(&mut self) -> Outcome {
        if self.state.never_waits { Err(self.refuse(Refusal::NoneFree)) } else { Ok(()) }
    }

    pub(super) fn refuse_if_queue_is_full(&mut self) -> Outcome {
        let pool = self.pool;
        // One that has been in the queue keeps its turn there.
        let max_wait = if self.state.arrival().is_some() { 0 } else { pool.options()?.int(&MAX_WAIT)? };
        let stack = pool.stack()?;
        let waiting = || Ok(report::waiting_count(pool, &stack)?.saturating_add(pool.gates().others_waiting()));
        refuse_waiter(max_wait, waiting, || stack.count())?.map_or(Ok(()), |refusal| Err(self.refuse(refusal)))
    }

    pub(super) fn time_out(&mut self) -> Thrown {
        self.count_time_out(refuse(Refusal::TimedOut))
    }

    /// Counts and logs the one that has been thrown.
    pub(super) fn count_time_out(&mut self, thrown: Thrown) -> Thrown {
        self.state.is_refused = true;
        self.pool.books().count(|counters| counters.timeouts += 1);
        let is_of_host = self.state.obstacle == Obstacle::NoPlace;
        thrown.after(
            || if is_of_host { report::log_timeout_for_place(self.pool) } else { report::log_timeout(self.pool) },
        )
    }

    /// For a borrow that is about to go round again. A first wait always gets its chance.
    pub(super) fn time_out_if_due(&mut self, patience: Patience) -> Outcome {
        let has_tried = self.state.builds > 0 || self.state.was_suspended();
        if has_tried && patience.has_run_out() { Err(self.time_out()) } else { Ok(()) }
    }

    /// For after a connection that has turned out to be of no use.
    pub(super) fn move_on(&mut self) -> Outcome {
        self.leave_slot();
        self.refuse_if_shut_down()?;
        match self.limit()? {
            limit if limit != NEVER && limit <= clock::monotonic() => Err(self.time_out()),
            _ => Ok(()),
        }
    }
}
