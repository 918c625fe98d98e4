//! Connections that are held back, because something still holds their handle or a statement of it.
//!
//! PHP tells nobody when a variable lets go of an object. So the pool looks at each of its calls, and by
//! a timer while somebody waits.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::Pool;
use super::borrower::Borrower;
use super::state::Doubt;
use crate::classes::connection::Connection;
use crate::classes::options::{MAX_SIZE, RESET_SESSION};
use crate::classes::stack::{Stack, TaskMark};
use crate::engine::{Key, MILLISECOND, NEVER, Nanos, Obstacle, Reason, SECOND};
use crate::os::clock;
use crate::zend::{Array, Outcome, call_function, finally, for_all, request, traces};

/// How long a holder may keep another caller from its connection.
const LONGEST_HOLD: Nanos = SECOND;
const LONGEST_PAUSE: Nanos = 20 * MILLISECOND;

#[derive(Default)]
pub struct State {
    connections: RefCell<BTreeMap<Key, Hold>>,
    /// For loans that another task is ending in their borrowers' place.
    releasers: RefCell<BTreeMap<Key, TaskMark>>,
}

struct Hold {
    connection: Connection,
    releaser: TaskMark,
    since: Nanos,
    is_reported: bool,
}

traces!(State { connections });
traces!(Hold { connection });

impl State {
    pub fn is_empty(&self) -> bool {
        self.connections.borrow().is_empty()
    }

    pub fn forget(&self, key: Key) {
        let _releaser = self.releasers.borrow_mut().remove(&key);
        let _hold = self.connections.borrow_mut().remove(&key);
    }

    pub fn forget_all(&self) {
        self.connections.take();
    }

    /// `is_wanted` must run no PHP code.
    fn select(&self, is_wanted: impl Fn(&Hold) -> bool) -> Vec<(Key, Connection)> {
        let connections = self.connections.borrow();
        connections
            .iter()
            .filter(|(_, hold)| is_wanted(hold))
            .map(|(key, hold)| (*key, hold.connection.clone()))
            .collect()
    }

    /// When a waiter should look again. A holder that lets go at all usually does so at once.
    pub fn next_look(&self) -> Nanos {
        let (now, youngest) = (clock::monotonic(), self.connections.borrow().values().map(|hold| hold.since).max());
        youngest.map_or(NEVER, |since| now + ((now - since) / 4).clamp(MILLISECOND, LONGEST_PAUSE))
    }
}

impl Pool {
    pub(super) fn must_hold_back(&self, connection: &Connection) -> Outcome<bool> {
        Ok(connection.is_held()
            && !self.is_shut_down()
            && !self.is_destructed()
            && !request::is_tearing_down()
            && self.options()?.flag(&RESET_SESSION)?)
    }

    /// Has this task count as the releaser, though `release` leaves that to another.
    pub(super) fn with_releaser(
        &self,
        connection: &Connection,
        key: Key,
        release: impl FnOnce() -> Outcome,
    ) -> Outcome {
        let releasers = &self.data().held.releasers;
        let releaser = connection.is_held().then(TaskMark::current).transpose()?;
        let _earlier = match releaser {
            Some(releaser) => releasers.borrow_mut().insert(key, releaser),
            None => releasers.borrow_mut().remove(&key),
        };
        release()
    }

    /// For a connection that has been released and cleaned.
    pub(super) fn hold_back(&self, connection: &Connection, key: Key) -> Outcome {
        let known = self.data().held.releasers.borrow_mut().remove(&key);
        let releaser = known.map_or_else(TaskMark::current, Ok);
        let releaser = releaser.map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))?;
        if !self.change(|ledger| ledger.hold_back(key)) {
            return Ok(());
        }
        let since = self.details(key, |details| details.held_since.take()).flatten().unwrap_or_else(clock::monotonic);
        self.doubt(key, Doubt::Unfinished);
        let hold = Hold { connection: connection.clone(), releaser, since, is_reported: false };
        self.data().held.connections.borrow_mut().insert(key, hold);
        self.data().warm_until.set(0);
        let stack = self.stack()?;
        let queue = stack.with_queue().filter(|queue| queue.waiting() > 0);
        finally(queue.map_or(Ok(()), |queue| queue.serve_after_yield()), || self.serve_waiters())
    }

    /// Makes idle those that have been let go. True if there were any. It wakes no waiter.
    pub(super) fn take_back_unheld(&self) -> Outcome<bool> {
        let held = &self.data().held;
        if held.is_empty() {
            return Ok(false);
        }
        self.forget_if_forked();
        let unheld = held.select(|hold| !hold.connection.is_held());
        for_all(&unheld, |(key, connection)| {
            if !self.end_hold(*key) {
                return Ok(());
            }
            let is_full = self.stack().and_then(|stack| self.is_full(&stack, self.options()?.int(&MAX_SIZE)?));
            match is_full.map_err(|thrown| self.evict_after(thrown, connection, *key, Reason::Error))? {
                true => self.evict(connection, *key, Reason::StackFull),
                false => self.put_back(connection, *key),
            }
        })?;
        Ok(!unheld.is_empty())
    }

    pub(super) fn take_back_unheld_and_serve(&self) -> Outcome {
        match self.take_back_unheld() {
            Ok(false) => Ok(()),
            taken => finally(taken.map(drop), || self.serve_waiters()),
        }
    }

    fn end_hold(&self, key: Key) -> bool {
        self.data().held.forget(key);
        self.change(|ledger| ledger.end_hold(key))
    }

    /// For a caller that nothing else can serve. It gets back what it released itself, since it could
    /// not let go of that while it waits. A caller that cannot wait gets anybody's.
    pub(super) fn borrow_held(&self, borrower: &mut Borrower) -> Outcome<Option<Connection>> {
        let held = &self.data().held;
        if held.is_empty() {
            return Ok(None);
        }
        let (stack, task, now) = (self.stack()?, TaskMark::current()?, clock::monotonic());
        let has_waiters = stack.with_queue().is_some_and(|queue| queue.waiting() > 0);
        // A task that borrows in a loop must not keep the waiters out for ever.
        let is_fair = |hold: &Hold| !has_waiters || now - hold.since < LONGEST_HOLD || hold.connection.is_in_memory();
        let mut offered = held.select(|hold| hold.releaser.is(&task) && is_fair(hold));
        let can_wait = offered.is_empty() && can_wait(&stack, &task)?;
        if offered.is_empty() && !can_wait {
            // Its stack may be able to wait, where the pool cannot. Then it shares only what cannot be replaced.
            let is_alone = stack.native().is_some() || !task.is_in_fiber();
            offered = held.select(|hold| is_alone || hold.connection.is_in_memory());
        }
        let has_changed = match offered.pop() {
            Some((key, connection)) => match self.lend_held(borrower, connection, key, has_waiters)? {
                None => true,
                lent => return Ok(lent),
            },
            None => self.aside(borrower, || self.end_longest_hold(if can_wait { LONGEST_HOLD } else { 0 }))?,
        };
        if has_changed {
            return self.borrow_without_waiting(borrower);
        }
        if borrower.obstacle == Obstacle::Full {
            borrower.obstacle = Obstacle::Held;
        }
        Ok(None)
    }

    fn lend_held(
        &self,
        borrower: &mut Borrower,
        connection: Connection,
        key: Key,
        has_waiters: bool,
    ) -> Outcome<Option<Connection>> {
        let since = self.data().held.connections.borrow().get(&key).map(|hold| hold.since);
        if !self.end_hold(key) {
            return Ok(None);
        }
        self.details(key, |details| details.held_since = since.filter(|_| has_waiters));
        self.change(|ledger| {
            ledger.issue(&mut borrower.permit);
            ledger.claim(&mut borrower.permit, key);
        });
        self.lend_unless(self.find_fault(borrower, &connection, key)?, borrower, connection, key)
    }

    /// For a caller that no other connection would serve as well.
    pub(super) fn borrow_own_held(
        &self,
        borrower: &mut Borrower,
        is_wanted: fn(&Connection) -> bool,
    ) -> Outcome<Option<Connection>> {
        let held = &self.data().held;
        if held.is_empty() || held.select(|hold| is_wanted(&hold.connection)).is_empty() {
            return Ok(None);
        }
        let task = TaskMark::current()?;
        let own = held.select(|hold| hold.releaser.is(&task) && is_wanted(&hold.connection)).pop();
        own.map_or(Ok(None), |(key, connection)| self.lend_held(borrower, connection, key, false))
    }

    /// For when somebody needs a connection or its place. True if one has come free.
    pub(super) fn end_overdue_hold(&self) -> Outcome<bool> {
        Ok(!self.data().held.is_empty() && self.end_longest_hold(LONGEST_HOLD)?)
    }

    fn end_longest_hold(&self, limit: Nanos) -> Outcome<bool> {
        let (held, now) = (&self.data().held, clock::monotonic());
        let longest = || {
            let connections = held.connections.borrow();
            let overdue = connections.iter().filter(|(_, hold)| now - hold.since >= limit && !hold.is_reported);
            overdue.min_by_key(|(_, hold)| hold.since).map(|(key, hold)| (*key, hold.connection.clone()))
        };
        // While the breaker is open, nothing could be built in its place.
        if longest().is_none() || self.is_breaker_open()? {
            return Ok(false);
        }
        // The holder may be garbage.
        call_function(c"gc_collect_cycles", &[])?;
        if self.take_back_unheld()? {
            return self.serve_waiters().map(|()| true);
        }
        let Some((key, connection)) = longest() else { return Ok(false) };
        let (site, serial) = (self.borrow_site(key), self.slot(key, |slot| slot.details.serial).unwrap_or_default());
        let is_spared = connection.is_in_memory();
        let (outcome, ended) = match is_spared {
            true => ("It is a database in memory, so others must wait for it.", Ok(())),
            false => {
                ("Another caller needed it, so its session was ended.", self.evict(&connection, key, Reason::Leaked))
            }
        };
        held.connections.borrow_mut().get_mut(&key).into_iter().for_each(|hold| hold.is_reported = true);
        let message =
            format!("Connection {serial} was released, but its handle or a statement of it is still held. {outcome}");
        let context = Array::of([("connection_id", serial.into()), ("borrowed_at", site.to_list().into())]);
        finally(ended, || self.warn(site.appended_to(message), Some(context)))?;
        if is_spared { self.end_longest_hold(limit) } else { Ok(true) }
    }

    pub(super) fn evict_held(&self, reason: Reason) -> Outcome {
        for_all(self.data().held.select(|_| true), |(key, connection)| self.evict_and_log(&connection, key, reason))
    }
}

/// Without a queue the pool can only sleep, which would stop every Fiber.
fn can_wait(stack: &Stack, task: &TaskMark) -> Outcome<bool> {
    match stack.with_queue() {
        Some(queue) => queue.can_wait_here(),
        None => Ok(stack.native().is_none() && task.is_in_coroutine()),
    }
}
