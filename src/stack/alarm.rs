//! One timer for the earliest deadline in the queue, and not one for each wait.

use std::cell::{Cell, RefCell};

use super::{FIBER_SCHEDULER, Flavour, NativeStack, REVOLT_SCHEDULER};
use crate::engine::{NEVER, Nanos, SECOND, Verdict, seconds_between};
use crate::exceptions::report_uncaught;
use crate::os::clock;
use crate::runtime::coroutine;
use crate::zend::{Outcome, Value, finally, for_all, request};

#[derive(Default)]
pub struct State {
    /// When the pool wants to look at its waiters again.
    next_look: Cell<Option<Nanos>>,
    rings_at: Cell<Option<Nanos>>,
    timer: RefCell<Option<Value>>,
    /// Rises when the timer is replaced, so that the old one does nothing.
    generation: Cell<u64>,
}

impl State {
    /// Returns the timer, for a caller that may cancel it.
    pub fn forget(&self) -> Option<Value> {
        self.rings_at.set(None);
        self.generation.update(|generation| generation + 1);
        self.timer.take()
    }
}

impl NativeStack {
    /// A scheduler of the user's may have a clock of its own, as in tests. Its waits need a timer each.
    pub(super) fn keeps_real_time(&self) -> bool {
        let is_revolt = |scheduler: Value| scheduler.as_object().is_some_and(|it| it.class().is(&REVOLT_SCHEDULER));
        self.flavour() == Flavour::Swoole || self.stored(&FIBER_SCHEDULER).is_some_and(is_revolt)
    }

    /// Has the pool asked to serve its waiters at that time.
    pub fn look_again(&self, time: Nanos) -> Outcome {
        let time = Some(time).filter(|time| *time != NEVER);
        if self.data().alarm.next_look.replace(time).or(time).is_some() { self.set_alarm() } else { Ok(()) }
    }

    /// A timer that is early stays: it costs less to ring for nothing than to replace it at each wait.
    pub(super) fn set_alarm(&self) -> Outcome {
        let alarm = &self.data().alarm;
        let deadline = self.data().queue.borrow().earliest_deadline().map_or(NEVER, |(deadline, _)| deadline);
        let due = deadline.min(alarm.next_look.get().filter(|_| self.waiting() > 0).unwrap_or(NEVER));
        let Some(rings_at) = alarm.rings_at.get() else {
            return if due == NEVER { Ok(()) } else { self.start_alarm(due) };
        };
        // A timer dies unheard with its event loop, and its id may be somebody else's in the next.
        let is_dead = crate::zend::clock::Moment::now().monotonic.saturating_sub(rings_at) > SECOND;
        if due != NEVER && rings_at <= due && !is_dead {
            return Ok(());
        }
        let cancelled = match alarm.forget() {
            Some(timer) if !is_dead => self.cancel_delay(timer),
            _ => Ok(()),
        };
        finally(cancelled, || self.set_alarm())
    }

    fn start_alarm(&self, due: Nanos) -> Outcome {
        let alarm = &self.data().alarm;
        let generation = alarm.generation.get();
        let is_current = move |stack: &Self| stack.data().alarm.generation.get() == generation;
        let ring =
            self.callback(move |stack| if is_current(stack) { stack.ring().or_else(report_uncaught) } else { Ok(()) })?;
        alarm.rings_at.set(Some(due));
        let seconds = seconds_between(clock::monotonic(), due);
        let started = match self.flavour() {
            Flavour::Swoole => self.delay_on_swoole(seconds, ring),
            _ => self.delay_on_scheduler(seconds, ring),
        };
        match (started, is_current(self)) {
            (Ok(timer), true) => {
                alarm.timer.replace(Some(timer));
                Ok(())
            }
            (Ok(timer), false) => self.cancel_delay(timer),
            (Err(thrown), is_current) => {
                is_current.then(|| alarm.forget());
                Err(thrown)
            }
        }
    }

    fn cancel_delay(&self, timer: Value) -> Outcome {
        match self.flavour() {
            _ if request::is_tearing_down() => Ok(()),
            Flavour::Swoole => coroutine::cancel_delay(timer),
            _ => self.cancel_on_scheduler(timer),
        }
    }

    fn ring(&self) -> Outcome {
        self.data().alarm.forget();
        let now = clock::monotonic();
        let next_due = || self.data().queue.borrow().earliest_deadline().filter(|(deadline, _)| *deadline <= now);
        let woken = for_all(std::iter::from_fn(next_due), |(_, waiter)| self.wake(waiter, Verdict::TimedOut));
        let served = finally(woken, || self.data().alarm.next_look.take().map_or(Ok(()), |_| self.serve()));
        finally(served, || self.set_alarm())
    }
}
