//! The one wait queue. Swoole and a Fiber scheduler only park its tasks and wake them.

use super::{Flavour, NativeStack, swoole};
use crate::classes::connection::Connection;
use crate::classes::exceptions::refuse;
use crate::engine::{Deadline, Key, Refusal, Ticket, Verdict, Want};
use crate::zend::{Object, Outcome, catch, clock, finally, request, rethrow};

impl NativeStack {
    #[inline(always)]
    pub fn can_wait(&self) -> bool {
        matches!(self.flavour(), Flavour::Swoole | Flavour::Fiber)
    }

    /// Whether anybody waits, or has been woken and not run yet.
    #[inline(always)]
    pub fn is_queue_in_use(&self) -> bool {
        !self.data().queue.borrow_mut().is_unused()
    }

    pub fn has_waiters(&self) -> bool {
        self.data().queue.borrow().waiting() > 0
    }

    #[inline(always)]
    pub fn granted(&self) -> i64 {
        self.data().queue.borrow_mut().granted()
    }

    /// Waiters that called the stack itself, and so cannot build a connection.
    pub fn wanting_connections(&self) -> i64 {
        self.data().queue.borrow().wanting_connections()
    }

    pub fn can_park_here(&self) -> Outcome<bool> {
        match self.flavour() {
            Flavour::Swoole => swoole::is_in_coroutine(),
            flavour => Ok(flavour == Flavour::Fiber),
        }
    }

    /// What will wake the caller. This runs PHP code, so look for a connection once more after it.
    pub fn current_task(&self) -> Outcome<Object> {
        match self.flavour() {
            Flavour::Swoole => self.current_coroutine_task(),
            _ => self.current_fiber_task(),
        }
    }

    /// Returns when granted what it wants. The grant lapses then: use it at once, or pass it on. A
    /// throw can also leave a grant to pass on.
    pub fn wait(&self, task: &Object, want: Want, deadline: Deadline, ticket: &mut Option<Ticket>) -> Outcome {
        let seconds = deadline.remaining(clock::monotonic).map_err(refuse)?;
        let key = self.data().queue.borrow_mut().join(task.clone(), want, ticket);
        let parked = match self.flavour() {
            Flavour::Swoole => self.park_coroutine(task, seconds),
            _ => self.park_fiber(task, key, seconds),
        };
        let left = self.data().queue.borrow_mut().leave(key);
        match (parked?, left.map(|(verdict, _)| verdict)) {
            (_, Some(Verdict::Failed(error))) => Err(rethrow(error)),
            (Some(Refusal::Cancelled), _) => Err(refuse(Refusal::Cancelled)),
            (_, Some(Verdict::Granted)) => Ok(()),
            (_, Some(Verdict::TimedOut)) => Err(refuse(Refusal::TimedOut)),
            (refusal, _) => Err(refuse(refusal.unwrap_or(Refusal::Cancelled))),
        }
    }

    /// Gives a waiter its verdict, unless it has one. It runs after the caller yields.
    pub(super) fn wake(&self, key: Key, verdict: &Verdict<Object>) -> Outcome {
        let task = self.data().queue.borrow_mut().decide(key, verdict);
        let Some(task) = task.filter(|_| !request::is_tearing_down()) else {
            return Ok(());
        };
        let woken = match self.flavour() {
            Flavour::Swoole => self.wake_coroutine(task),
            _ => self.wake_fiber(&task),
        };
        if let Err(thrown) = woken {
            // Something else is waking it, or nothing can. Either way its grant must not be held.
            let failed = Verdict::Failed(catch(thrown)?);
            let _task = self.data().queue.borrow_mut().overrule(key, &failed);
        }
        Ok(())
    }

    /// Grants the first waiter its wish if there is that much to spare, counting grants already made.
    pub fn grant_first(&self, turns: i64, connections: i64) -> Outcome<bool> {
        let granted = self.granted();
        let (turns, connections) = (turns.saturating_sub(granted), connections - granted);
        let first = self.data().queue.borrow().first_servable(turns, connections);
        first.map_or(Ok(false), |key| self.wake(key, &Verdict::Granted).map(|()| true))
    }

    pub fn wake_drain_watchers(&self) -> Outcome {
        let first = || self.data().queue.borrow().first_watcher();
        std::iter::from_fn(first).try_for_each(|key| self.wake(key, &Verdict::Granted))
    }

    pub(super) fn fail_first(&self, error: &Object) -> Outcome<bool> {
        let first = self.data().queue.borrow().first();
        first.map_or(Ok(false), |key| self.wake(key, &Verdict::Failed(error.clone())).map(|()| true))
    }

    /// Serves waiters when no pool is there to.
    pub(super) fn serve_from_line(&self) -> Outcome {
        while self.grant_first(self.len()?, self.len()?)? {}
        Ok(())
    }

    pub(super) fn wait_for_push(&self, timeout: Option<f64>) -> Outcome<Connection> {
        let deadline = Deadline::after(timeout.unwrap_or_default(), clock::monotonic);
        let mut ticket = None;
        loop {
            let task = self.current_task()?;
            if self.available()? == 0 {
                let waited = self.wait(&task, Want::Connection, deadline, &mut ticket);
                waited.or_else(|thrown| finally(Err(thrown), || self.serve_from_line()))?;
            }
            if self.len()? > 0 {
                return self.take();
            }
        }
    }
}
