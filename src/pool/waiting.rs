//! A borrower's side of waiting.
//!
//! A caller waits for a permit and not for a connection, so a drop or a failed build ends its wait as a release does.
//! It then builds for itself, and any error is its own.

use super::borrower::{Borrower, Patience, Wait};
use super::hooks::{steps, store};
use super::object::Pool;
use super::{forks, gating, leaks, settling, waking, warm, yielding};
use crate::connection::Connection;
use crate::engine::{Capacity, Loan, NEVER, Nanos, Obstacle, Refusal, SECOND, Slots, Verdict, Want, seconds_between};
use crate::exceptions::refuse;
use crate::host::Nap;
use crate::os::clock;
use crate::runtime::coroutine::{is_in_coroutine, sleep};
use crate::stack::{self, NativeStack};
use crate::zend::{Outcome, Value};

const LONGEST_WAIT_FOR_A_PLACE: Nanos = 30 * SECOND;

pub enum Waited {
    Lent(Connection, Loan),
    /// It has a permit, and takes the general steps.
    Woken(Box<Borrower>),
}

/// Joins the queue of a saturated pool at once. `None`, having changed nothing, unless the caller can only wait.
#[inline(always)]
pub fn wait_warm(pool: &Pool) -> Outcome<Option<Waited>> {
    let Some(queue) = warm::queue_to_wait_in(pool) else { return Ok(None) };
    let version = pool.slots(Slots::version);
    let task =
        stack::current_task(&queue).inspect_err(|_| pool.change(|ledger| ledger.counters_mut().rejected += 1))?;
    // Other code may have run during that call.
    let is_unchanged = pool.is_in_own_fork()
        && queue.is_exhausted()
        && pool.ledger(|it| it.slots().version() == version && !it.is_shut_down());
    let Some(task) = task.filter(|_| is_unchanged) else { return Ok(None) };
    let arrival = clock::monotonic();
    let patience = Patience::beginning(|| arrival, warm::wait_timeout(pool));
    pool.change(|ledger| ledger.counters_mut().waits += 1);
    let verdict = stack::wait(&queue, &task, Want::Permit { arrival }, patience.deadline, |_| Ok(()));
    let seconds = seconds_between(arrival, clock::monotonic());
    if let Some((connection, loan)) =
        matches!(verdict, Ok(Verdict::Granted)).then(|| warm::borrow(pool, true)).flatten()
    {
        pool.change(|ledger| ledger.counters_mut().end_wait(seconds));
        return Ok(Some(Waited::Lent(connection, loan)));
    }
    let wait = Wait { arrival, task: Some(task), seconds: Some(seconds), ..Wait::default() };
    go_on_after(pool, verdict, Borrower { patience: Some(patience), wait: Some(wait), ..Borrower::default() }).map(Some)
}

#[cold]
fn go_on_after(pool: &Pool, verdict: Outcome<Verdict>, mut borrower: Borrower) -> Outcome<Waited> {
    let accepted = verdict.and_then(|verdict| accept(pool, &mut borrower, verdict));
    match accepted.and_then(|()| use_grant(pool, &mut borrower)) {
        Ok(()) => Ok(Waited::Woken(Box::new(borrower))),
        Err(thrown) => settling::serve_borrower(pool, borrower, |_| Err(thrown)),
    }
}

fn accept(pool: &Pool, borrower: &mut Borrower, verdict: Verdict) -> Outcome {
    match verdict {
        Verdict::Granted => borrower.begin_wait().granted_at = Some(pool.slots(Slots::version)),
        Verdict::TimedOut => return Err(settling::time_out(pool, borrower, refuse(Refusal::TimedOut))),
        Verdict::Cancelled => return Err(refuse(Refusal::Cancelled)),
    }
    Ok(())
}

/// Returns when the steps are worth taking again, or with a connection that came meanwhile.
pub fn wait_for_change(pool: &Pool, borrower: &mut Borrower, patience: Patience) -> Outcome<Option<Connection>> {
    if leaks::reclaim_leaked(pool, borrower)? {
        return Ok(None);
    }
    settling::refuse_if_impatient(pool, borrower)?;
    let (stack, bounded) = (pool.stack()?, bounded_for_host(pool, borrower, patience)?);
    // Another pool of this process may have the place.
    if borrower.obstacle == Obstacle::NoPlace && is_in_coroutine()? {
        stack::resume_watches()?;
    }
    let is_a_matter_of_time = borrower.obstacle != Obstacle::Full;
    let can_queue = |_: &&NativeStack| is_a_matter_of_time || stack.with_stock_pop().is_some();
    let queue = match stack.with_queue().filter(can_queue) {
        Some(queue) if !is_a_matter_of_time || task_of(pool, borrower, queue)?.is_some() => queue,
        _ if is_a_matter_of_time => return sleep_briefly(pool, borrower, bounded).map(|()| None),
        _ => return store().wait(pool, borrower, patience),
    };
    if stack.with_stock_pop().is_some()
        && let Some(connection) = steps().lend_overlooked(pool, borrower, queue)?
    {
        return Ok(Some(connection));
    }
    if !wait_in_queue(pool, borrower, queue, bounded)? {
        return Ok(None);
    }
    if let Some((connection, _)) = (!borrower.is_in_override).then(|| warm::borrow(pool, true)).flatten() {
        return Ok(Some(connection));
    }
    use_grant(pool, borrower).map(|()| None)
}

/// The waiter may have been woken in order to reclaim a leaked slot, and the process may have forked since.
fn use_grant(pool: &Pool, borrower: &mut Borrower) -> Outcome {
    forks::enter(pool)?.change(|ledger| ledger.issue(&mut borrower.permit));
    leaks::reclaim_leaked(pool, borrower).map(drop)
}

/// True with a grant, which must be turned into a permit before any PHP code runs.
pub fn wait_in_queue(pool: &Pool, borrower: &mut Borrower, queue: &NativeStack, patience: Patience) -> Outcome<bool> {
    settling::refuse_if_impatient(pool, borrower)?;
    let task = task_of(pool, borrower, queue)?
        .ok_or_else(|| settling::refuse_borrower(pool, borrower, Refusal::OutsideCoroutine))?;
    settling::time_out_if_due(pool, borrower, patience)?;
    settling::refuse_if_shut_down(pool, borrower)?;
    pool.change(|ledger| ledger.give_up(&mut borrower.permit));
    let &mut Wait { arrival, granted_at, .. } = borrower.begin_wait();
    // If the last grant came to nothing and nothing has changed, so would the next.
    let is_news = granted_at != Some(pool.slots(Slots::version));
    let serve = |_| if is_news { waking::serve(pool) } else { waking::watch_gates(pool) };
    let wait = |borrower: &mut Borrower| {
        timed(pool, borrower, || stack::wait(queue, &task, Want::Permit { arrival }, patience.deadline, serve))
    };
    let is_full = borrower.obstacle == Obstacle::Full;
    match unless_deadlocked(pool, borrower, || is_full && queue.granted() == 0, wait)? {
        Verdict::TimedOut if patience.is_only_to_look => look_while_waiting(pool, borrower),
        verdict => accept(pool, borrower, verdict).map(|()| true),
    }
}

/// Runs a wait, unless it is the one that would complete a deadlock of nested borrows.
pub fn unless_deadlocked<T>(
    pool: &Pool,
    borrower: &mut Borrower,
    has_no_room: impl FnOnce() -> bool,
    wait: impl FnOnce(&mut Borrower) -> Outcome<T>,
) -> Outcome<T> {
    let waiters = pool.waiters();
    if !waiters.is_in_callback() {
        return wait(borrower);
    }
    waiters.as_waiting_callback(|| match has_no_room() && pool.ledger(|ledger| waiters.is_deadlocked(ledger)) {
        true => Err(settling::refuse_borrower(pool, borrower, Refusal::Nested)),
        false => wait(borrower),
    })
}

fn look_while_waiting(pool: &Pool, borrower: &mut Borrower) -> Outcome<bool> {
    let (rules, demand) = (gating::rules(pool)?, waking::demand(pool, &pool.stack()?)?);
    if pool
        .books()
        .decide(&rules, borrower.arrival(), |ledger, gates| Capacity(ledger).lacks_only_a_place(&demand, gates))
    {
        borrower.obstacle = Obstacle::NoPlace;
        return Err(settling::time_out(pool, borrower, refuse(Refusal::TimedOut)));
    }
    Ok(false)
}

/// Without a `waitTimeout`, a wait for a place on the host ends after 30 s. Any other wait is woken that often, to see
/// whether it is now the host's limit that blocks it.
pub fn bounded_for_host(pool: &Pool, borrower: &mut Borrower, patience: Patience) -> Outcome<Patience> {
    if patience.deadline != NEVER || !pool.gates().is_host_wide() || !gating::rules(pool)?.has_host_limit() {
        return Ok(patience);
    }
    Ok(match borrower.obstacle {
        Obstacle::NoPlace => patience.until(borrower.begin_wait().arrival + LONGEST_WAIT_FOR_A_PLACE, false),
        _ => patience.until(clock::monotonic() + LONGEST_WAIT_FOR_A_PLACE, true),
    })
}

fn task_of(pool: &Pool, borrower: &mut Borrower, queue: &NativeStack) -> Outcome<Option<Value>> {
    let task = &mut borrower.begin_wait().task;
    if task.is_none() {
        *task =
            stack::current_task(queue).inspect_err(|_| pool.change(|ledger| ledger.counters_mut().rejected += 1))?;
    }
    Ok(task.clone())
}

/// For a stack that cannot wait, when time may remove the obstacle.
fn sleep_briefly(pool: &Pool, borrower: &mut Borrower, patience: Patience) -> Outcome {
    settling::give_up_permit(pool, borrower)?;
    settling::time_out_if_due(pool, borrower, patience)?;
    let wait = borrower.begin_wait();
    if !std::mem::replace(&mut wait.is_sleeper, true) {
        pool.waiters().add_sleeper(wait.arrival);
    }
    let arrival = wait.arrival;
    waking::watch_gates(pool)?;
    yielding::have_others_yield(pool)?;
    let blocks_for_place = borrower.obstacle == Obstacle::NoPlace && !is_in_coroutine()?;
    let own_places = || gating::host_wide_pools().map(|other| other.gates().places_beside(pool.gates())).sum();
    let deadline = patience.deadline.min(pool.holds().next_look());
    match pool.gates().plan_nap(&gating::rules(pool)?, arrival, deadline, blocks_for_place.then(own_places)) {
        Nap::None => waking::watch_gates(pool),
        Nap::Deadlock => Err(settling::refuse_borrower(pool, borrower, Refusal::NestedOnHost)),
        Nap::Seconds(seconds) if timed(pool, borrower, || sleep(seconds))? => Ok(()),
        Nap::Seconds(_) => Err(refuse(Refusal::Cancelled)),
    }
}

/// Runs a suspension, and counts it as part of the borrower's one wait.
fn timed<T>(pool: &Pool, borrower: &mut Borrower, suspension: impl FnOnce() -> T) -> T {
    count_wait(pool, borrower);
    let started = clock::monotonic();
    let outcome = suspension();
    *borrower.begin_wait().seconds.get_or_insert_default() += seconds_between(started, clock::monotonic());
    outcome
}

pub fn count_wait(pool: &Pool, borrower: &mut Borrower) {
    let seconds = &mut borrower.begin_wait().seconds;
    if seconds.is_none() {
        *seconds = Some(0.0);
        pool.change(|ledger| ledger.counters_mut().waits += 1);
    }
}
