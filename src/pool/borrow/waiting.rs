//! A borrow's side of waiting.
//!
//! A caller waits for a permit and not for a connection, so a drop or a failed build ends its wait as a release does.
//! It then builds for itself, and any error is its own.

use super::state::Wait;
use super::{Borrow, Patience, State};
use crate::connection::Connection;
use crate::engine::{Capacity, Loan, NEVER, Nanos, Obstacle, Refusal, SECOND, Slots, Verdict, Want, seconds_between};
use crate::exceptions::refuse;
use crate::host::Nap;
use crate::os::clock;
use crate::pool::{Pool, forks, gates, leaks, queue, warm};
use crate::runtime::coroutine::{is_in_coroutine, sleep};
use crate::stack::{self, NativeStack};
use crate::zend::{Outcome, Value};

const LONGEST_WAIT_FOR_A_PLACE: Nanos = 30 * SECOND;

pub(super) enum Waited {
    Lent(Connection, Loan),
    /// It has a permit, and takes the general steps.
    Woken(Box<State>),
}

/// Joins the queue of a saturated pool at once. `None`, having changed nothing, unless the caller can only wait.
#[inline(always)]
pub(super) fn wait_warm(pool: &Pool) -> Outcome<Option<Waited>> {
    let Some(queue) = warm::queue_to_wait_in(pool) else { return Ok(None) };
    let version = pool.slots(Slots::version);
    let task = stack::current_task(&queue).inspect_err(|_| pool.books().count(|counters| counters.rejected += 1))?;
    // Other code may have run during that call.
    let is_unchanged = pool.is_in_own_fork()
        && queue.is_exhausted()
        && pool.ledger(|it| it.slots().version() == version && !it.is_shut_down());
    let Some(task) = task.filter(|_| is_unchanged) else { return Ok(None) };
    let arrival = clock::monotonic();
    let patience = Patience::beginning(|| arrival, warm::wait_timeout(pool));
    pool.books().count(|counters| counters.waits += 1);
    let verdict = stack::wait(&queue, &task, Want::Permit { arrival }, patience.deadline, |_| Ok(()));
    let seconds = seconds_between(arrival, clock::monotonic());
    if let Some((connection, loan)) =
        matches!(verdict, Ok(Verdict::Granted)).then(|| warm::borrow(pool, true)).flatten()
    {
        pool.books().count(|counters| counters.end_wait(seconds));
        return Ok(Some(Waited::Lent(connection, loan)));
    }
    let wait = Wait { arrival, task: Some(task), was_suspended: true, seconds, ..Wait::default() };
    let state = State { patience: Some(patience), wait: Some(wait), ..State::default() };
    Borrow { pool, state }.go_on_after(verdict).map(Some)
}

impl Borrow<'_> {
    #[cold]
    fn go_on_after(mut self, verdict: Outcome<Verdict>) -> Outcome<Waited> {
        match verdict.and_then(|verdict| self.accept(verdict)).and_then(|()| self.use_grant()) {
            Ok(()) => Ok(Waited::Woken(Box::new(self.state))),
            Err(thrown) => self.serve(|_| Err(thrown)),
        }
    }

    fn accept(&mut self, verdict: Verdict) -> Outcome {
        match verdict {
            Verdict::Granted => self.state.begin_wait().granted_at = Some(self.pool.slots(Slots::version)),
            Verdict::TimedOut => return Err(self.time_out()),
            Verdict::Cancelled => return Err(refuse(Refusal::Cancelled)),
        }
        Ok(())
    }

    /// Returns when the steps are worth taking again, or with a connection that came meanwhile.
    pub(super) fn wait_for_change(&mut self, patience: Patience) -> Outcome<Option<Connection>> {
        if leaks::reclaim_leaked(self)? {
            return Ok(None);
        }
        self.refuse_if_impatient()?;
        let (pool, stack, bounded) = (self.pool, self.pool.stack()?, self.bounded_for_host(patience)?);
        // Another pool of this process may have the place.
        if self.state.obstacle == Obstacle::NoPlace && is_in_coroutine()? {
            stack::resume_watches()?;
        }
        let is_a_matter_of_time = self.state.obstacle != Obstacle::Full;
        let can_queue = |_: &&NativeStack| is_a_matter_of_time || stack.with_stock_pop().is_some();
        let queue = match stack.with_queue().filter(can_queue) {
            Some(queue) if !is_a_matter_of_time || self.task_in(queue)?.is_some() => queue,
            _ if is_a_matter_of_time => return self.sleep_briefly(bounded).map(|()| None),
            _ => return self.wait_in_stack(patience),
        };
        if stack.with_stock_pop().is_some()
            && let Some(connection) = self.lend_overlooked(queue)?
        {
            return Ok(Some(connection));
        }
        if !self.wait_in_queue(queue, bounded)? {
            return Ok(None);
        }
        if let Some((connection, _)) = (!self.state.is_in_override).then(|| warm::borrow(pool, true)).flatten() {
            return Ok(Some(connection));
        }
        self.use_grant().map(|()| None)
    }

    /// The waiter may have been woken in order to reclaim a leaked slot, and the process may have forked since.
    fn use_grant(&mut self) -> Outcome {
        forks::enter(self.pool)?;
        self.get_permit();
        leaks::reclaim_leaked(self).map(drop)
    }

    /// True with a grant, which must be turned into a permit before any PHP code runs.
    pub(super) fn wait_in_queue(&mut self, queue: &NativeStack, patience: Patience) -> Outcome<bool> {
        self.refuse_if_impatient()?;
        let (pool, task) = (self.pool, self.task_in(queue)?.ok_or_else(|| self.refuse(Refusal::OutsideCoroutine))?);
        self.time_out_if_due(patience)?;
        self.refuse_if_shut_down()?;
        self.end_permit();
        let &mut Wait { arrival, granted_at, .. } = self.state.begin_wait();
        // If the last grant came to nothing and nothing has changed, so would the next.
        let is_news = granted_at != Some(pool.slots(Slots::version));
        let serve = |_| if is_news { queue::serve(pool) } else { queue::watch_gates(pool) };
        let wait = |borrow: &mut Self| {
            borrow.timed(|| stack::wait(queue, &task, Want::Permit { arrival }, patience.deadline, serve))
        };
        let is_full = self.state.obstacle == Obstacle::Full;
        match self.unless_deadlocked(|| is_full && queue.granted() == 0, wait)? {
            Verdict::TimedOut if patience.is_only_to_look => self.look_while_waiting(),
            verdict => self.accept(verdict).map(|()| true),
        }
    }

    /// Runs a wait, unless it is the one that would complete a deadlock of nested borrows.
    pub(super) fn unless_deadlocked<T>(
        &mut self,
        has_no_room: impl FnOnce() -> bool,
        wait: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        let (pool, waiters) = (self.pool, self.pool.waiters());
        if !waiters.is_in_callback() {
            return wait(self);
        }
        waiters.as_waiting_callback(|| match has_no_room() && pool.ledger(|ledger| waiters.is_deadlocked(ledger)) {
            true => Err(self.refuse(Refusal::Nested)),
            false => wait(self),
        })
    }

    fn look_while_waiting(&mut self) -> Outcome<bool> {
        let pool = self.pool;
        let (rules, demand, arrival) =
            (gates::rules(pool)?, queue::demand(pool, &pool.stack()?)?, self.state.arrival());
        if pool.books().consult(&rules, arrival, |ledger, gates| Capacity(ledger).lacks_only_a_place(&demand, gates)) {
            self.state.obstacle = Obstacle::NoPlace;
            return Err(self.time_out());
        }
        Ok(false)
    }

    /// Without a `waitTimeout`, a wait for a place on the host ends after 30 s. Any other wait is woken that often, to see
    /// whether it is now the host's limit that blocks it.
    pub(super) fn bounded_for_host(&mut self, patience: Patience) -> Outcome<Patience> {
        if patience.deadline != NEVER || !self.pool.gates().is_host_wide() || !gates::rules(self.pool)?.has_host_limit()
        {
            return Ok(patience);
        }
        Ok(match self.state.obstacle {
            Obstacle::NoPlace => patience.until(self.state.begin_wait().arrival + LONGEST_WAIT_FOR_A_PLACE, false),
            _ => patience.until(clock::monotonic() + LONGEST_WAIT_FOR_A_PLACE, true),
        })
    }

    fn task_in(&mut self, queue: &NativeStack) -> Outcome<Option<Value>> {
        let task = &mut self.state.begin_wait().task;
        if task.is_none() {
            *task = stack::current_task(queue).inspect_err(|_| self.pool.books().count(|it| it.rejected += 1))?;
        }
        Ok(task.clone())
    }

    /// For a stack that cannot wait, when time may remove the obstacle.
    fn sleep_briefly(&mut self, patience: Patience) -> Outcome {
        self.pass_permit_on()?;
        self.time_out_if_due(patience)?;
        let (pool, wait) = (self.pool, self.state.begin_wait());
        if !std::mem::replace(&mut wait.is_sleeper, true) {
            pool.waiters().add_sleeper(wait.arrival);
        }
        let arrival = wait.arrival;
        queue::watch_gates(pool)?;
        gates::have_others_yield(pool)?;
        let blocks_for_place = self.state.obstacle == Obstacle::NoPlace && !is_in_coroutine()?;
        let own_places = || gates::host_wide_pools().map(|other| other.gates().places_beside(pool.gates())).sum();
        let deadline = patience.deadline.min(pool.holds().next_look());
        match pool.gates().plan_nap(&gates::rules(pool)?, arrival, deadline, blocks_for_place.then(own_places)) {
            Nap::None => queue::watch_gates(pool),
            Nap::Deadlock => Err(self.refuse(Refusal::NestedOnHost)),
            Nap::Seconds(seconds) if self.timed(|| sleep(seconds))? => Ok(()),
            Nap::Seconds(_) => Err(refuse(Refusal::Cancelled)),
        }
    }

    pub(super) fn stop_sleeping(&mut self) {
        if let Some(wait) = self.state.wait.as_mut().filter(|wait| wait.is_sleeper) {
            wait.is_sleeper = false;
            self.pool.gates().stop_blocking();
            self.pool.waiters().remove_sleeper(wait.arrival);
        }
    }

    /// Runs a suspension, and counts it as part of the borrow's one wait.
    fn timed<T>(&mut self, suspension: impl FnOnce() -> T) -> T {
        self.count_wait();
        let started = clock::monotonic();
        let outcome = suspension();
        self.state.begin_wait().seconds += seconds_between(started, clock::monotonic());
        outcome
    }

    pub(super) fn count_wait(&mut self) {
        if !std::mem::replace(&mut self.state.begin_wait().was_suspended, true) {
            self.pool.books().count(|counters| counters.waits += 1);
        }
    }
}
