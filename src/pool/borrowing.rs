//! `getConnection()`: the manual's four steps.

use super::borrower::{Borrower, Patience};
use super::holding::LONGEST_HOLD;
use super::holds::Hold;
use super::hooks::steps;
use super::object::Pool;
use super::paused::Reentry;
use super::waiting::Waited;
use super::{admitting, forks, holding, housekeeping, lending, report, settling, waiting, waking, warm};
use crate::connection::Connection;
use crate::engine::{Admission, FirstSteps, Key, Obstacle, refuse_waiter, take_first_steps};
use crate::options::MAX_WAIT;
use crate::os::clock;
use crate::runtime::task::TaskMark;
use crate::stack::{self, Stack};
use crate::zend::{Outcome, Thrown};

/// `getConnection()`.
#[inline(always)]
pub fn borrow(pool: &Pool) -> Outcome<Connection> {
    warm::borrow(pool, false).map_or_else(|| wait_or_take_steps(pool), |(connection, _)| Ok(connection))
}

#[inline(never)]
fn wait_or_take_steps(pool: &Pool) -> Outcome<Connection> {
    let borrower = match waiting::wait_warm(forks::enter(pool)?)? {
        Some(Waited::Lent(connection, _)) => return Ok(connection),
        Some(Waited::Woken(borrower)) => *borrower,
        None => {
            let mut borrower = Borrower::default();
            if let Some((connection, key)) = warm::take_unchecked(pool, &mut borrower.permit) {
                return settling::serve_borrower(pool, borrower, |it| go_on_with(pool, it, connection, key));
            }
            borrower
        }
    };
    // Once an override has its connection, a further call is another borrow.
    let is_served =
        |borrower: &Borrower| borrower.lent.as_ref().is_some_and(|(_, loan)| pool.books().is_current(*loan));
    let take_steps = |borrower: &mut Borrower| get_connection_as(pool, borrower);
    let is_own =
        |paused: &Borrower, reentry| borrower.wait.is_none() && reentry == Reentry::Borrow && !is_served(paused);
    match pool.paused().unpause(is_own) {
        Some(paused) => pool.paused().resume(paused, take_steps),
        None => settling::serve_borrower(pool, borrower, take_steps),
    }
}

/// The rest of the steps, for a borrower that has taken an idle connection.
fn go_on_with(pool: &Pool, borrower: &mut Borrower, connection: Connection, key: Key) -> Outcome<Connection> {
    if let Some(connection) = lending::check_and_lend(pool, borrower, connection, key)? {
        return Ok(connection);
    }
    waking::follow_lifo(pool, &pool.stack()?)?;
    lending::clear_expired_and_pop(pool, borrower)?.map_or_else(|| get_connection(pool, borrower), Ok)
}

pub fn get_connection_as(pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection> {
    inherit(pool, borrower);
    let built = if borrower.built.is_some() { lending::lend_built(pool, borrower)? } else { None };
    built.map_or_else(|| get_connection(pool, borrower), Ok)
}

/// A borrow from inside another would queue behind itself, so it gets the outer one's permit. The outer one keeps
/// a permit for which a slot is reserved, because it is about to build there.
pub fn inherit(pool: &Pool, borrower: &mut Borrower) {
    if let Some(mut outer) = pool.paused().unpause(|_, _| borrower.permit.is_empty()) {
        if pool.ledger(|ledger| ledger.reservation(&outer.0.permit)).is_none() {
            std::mem::swap(&mut borrower.permit, &mut outer.0.permit);
            std::mem::swap(&mut borrower.built, &mut outer.0.built);
        }
        let _none = pool.paused().pause(outer);
    }
}

pub fn get_connection(pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection> {
    if let Some(connection) = borrow_without_waiting(pool, borrower)? {
        return Ok(connection);
    }
    // The fourth step: wait for one, or throw.
    settling::give_up_permit(pool, borrower)?;
    refuse_if_queue_is_full(pool, borrower)?;
    steps().pop_to_wait(pool, borrower)
}

pub fn wait_for_connection(pool: &Pool, borrower: &mut Borrower, patience: Patience) -> Outcome<Connection> {
    loop {
        if let Some(connection) = waiting::wait_for_change(pool, borrower, patience)? {
            return Ok(connection);
        }
        if let Some(connection) = borrow_without_waiting(pool, borrower)? {
            return Ok(connection);
        }
    }
}

/// A waiter takes these steps too, each time that it is woken.
fn borrow_without_waiting(pool: &Pool, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
    housekeeping::do_chores(pool, borrower)?;
    // If a connection that this task released still holds a lock, any other connection would block on that.
    match lending::borrow_own_held(pool, borrower, Connection::locks_others_out)? {
        None => take_first_steps(&mut Caller { pool, borrower }),
        lent => Ok(lent),
    }
}

struct Caller<'a> {
    pool: &'a Pool,
    borrower: &'a mut Borrower,
}

impl FirstSteps for Caller<'_> {
    type Served = Connection;
    type Error = Thrown;

    fn admit(&mut self, has_looked: bool) -> Outcome<Admission> {
        admitting::admit(self.pool, self.borrower, has_looked)
    }

    fn take_idle(&mut self) -> Outcome<Option<Connection>> {
        steps().clear_expired_and_pop(self.pool, self.borrower)
    }

    fn build(&mut self) -> Outcome<Option<Connection>> {
        let built = steps().create_and_pop(self.pool, self.borrower);
        built.map(Some).or_else(|thrown| lending::fall_back(self.pool, self.borrower, thrown))
    }

    fn find_other_way(&mut self) -> Outcome<Option<Connection>> {
        borrow_held(self.pool, self.borrower)
    }
}

pub fn create_and_pop(pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection> {
    admitting::admit_again_if_forked(pool, borrower)?;
    // A subclass can start here, and the new connection is still the caller's.
    pool.change(|ledger| ledger.issue(&mut borrower.permit));
    steps().create_connection(pool, borrower)?;
    steps().pop_after_build(pool, borrower)
}

/// For a caller that nothing else can serve. It gets back what it released itself, since it could
/// not let go of that while it waits. A caller that cannot wait gets anybody's.
fn borrow_held(pool: &Pool, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
    let held = pool.holds();
    if held.is_empty() {
        return Ok(None);
    }
    let (stack, task, now) = (pool.stack()?, TaskMark::current()?, clock::monotonic());
    let has_waiters = stack.with_queue().is_some_and(|queue| queue.waiting() > 0);
    // A task that borrows in a loop must not keep the waiters out for ever.
    let is_fair = |hold: &Hold| !has_waiters || now - hold.since < LONGEST_HOLD || hold.connection.is_in_memory();
    let mut offered = held.select(|hold| hold.releaser == task && is_fair(hold));
    let can_wait = offered.is_empty() && can_wait(&stack, &task)?;
    if offered.is_empty() && !can_wait {
        // Its stack may be able to wait, where the pool cannot. Then it shares only what cannot be replaced.
        let is_alone = stack.native().is_some() || !task.is_in_fiber();
        offered = held.select(|hold| is_alone || hold.connection.is_in_memory());
    }
    let has_changed = match offered.pop() {
        Some((key, connection)) => match lending::lend_held(pool, borrower, connection, key, has_waiters)? {
            None => true,
            lent => return Ok(lent),
        },
        None => {
            pool.with_paused(borrower, || holding::end_longest_hold(pool, if can_wait { LONGEST_HOLD } else { 0 }))?
        }
    };
    if has_changed {
        return borrow_without_waiting(pool, borrower);
    }
    if borrower.obstacle == Obstacle::Full {
        borrower.obstacle = Obstacle::Held;
    }
    Ok(None)
}

/// Without a queue the pool can only sleep, which would stop every Fiber.
fn can_wait(stack: &Stack, task: &TaskMark) -> Outcome<bool> {
    match stack.with_queue() {
        Some(queue) => stack::can_wait_here(queue),
        None => Ok(stack.native().is_none() && task.is_in_coroutine()),
    }
}

fn refuse_if_queue_is_full(pool: &Pool, borrower: &mut Borrower) -> Outcome {
    // One that has been in the queue keeps its turn there.
    let max_wait = if borrower.arrival().is_some() { 0 } else { pool.options()?.int(&MAX_WAIT)? };
    let stack = pool.stack()?;
    let refusal = refuse_waiter(
        max_wait,
        || Ok(report::waiting_count(pool, &stack)?.saturating_add(pool.gates().others_waiting())),
        || stack.count(),
    )?;
    refusal.map_or(Ok(()), |refusal| Err(settling::refuse_borrower(pool, borrower, refusal)))
}
