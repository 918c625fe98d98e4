//! A timer with which a pool notices that other workers wait. It never keeps the event loop alive.

use std::cell::{Cell, RefCell};

use super::fiber::REPEAT;
use super::{Flavour, NativeStack, swoole};
use crate::exceptions::report_uncaught;
use crate::os::{fork, signals};
use crate::peers::{COROUTINE, TIMER};
use crate::zend::{Outcome, Value, request};

const INTERVAL: f64 = 0.04;

#[derive(Default)]
pub struct State {
    /// The fork in which it runs.
    running: Cell<Option<u32>>,
    timer: RefCell<Option<Value>>,
}

impl NativeStack {
    pub fn is_watching(&self) -> bool {
        self.data().watch.running.get() == Some(fork::count())
    }

    pub fn start_watch(&self) -> Outcome {
        // A timer outside a coroutine would create an event loop, and `Co\run()` then refuses to.
        let is_swoole = self.flavour() == Flavour::Swoole;
        if request::is_tearing_down()
            || (is_swoole && !self.is_watching() && !swoole::is_in_coroutine()?)
            || self.is_watching()
        {
            return Ok(());
        }
        let (watch, fork) = (&self.data().watch, fork::count());
        watch.running.set(Some(fork));
        let started = match is_swoole {
            true => self.watch_once_on_swoole(),
            false => self.watch_on_scheduler(fork),
        };
        started.inspect_err(|_| watch.running.set(None))
    }

    /// A Swoole timer is left to find that it has nothing to do.
    pub fn stop_watch(&self) -> Outcome {
        let watch = &self.data().watch;
        let Some(timer) = watch.timer.take().filter(|_| self.is_watching()) else {
            return Ok(());
        };
        watch.running.set(None);
        self.cancel_on_scheduler(timer)
    }

    fn watch_on_scheduler(&self, fork: u32) -> Outcome {
        let tick = self.callback(move |stack| {
            let looked = match stack.owner().filter(|(pool, hooks)| (hooks.holds_places)(pool)) {
                _ if fork != fork::count() => Ok(()),
                Some((pool, hooks)) => (hooks.yield_idle)(&pool),
                None => stack.stop_watch(),
            };
            looked.or_else(report_uncaught)
        })?;
        let timer = self.scheduler()?.call(&REPEAT, &[INTERVAL.into(), tick.into_closure()])?;
        let _inherited = self.data().watch.timer.replace(Some(timer));
        Ok(())
    }

    /// Swoole cannot unreference a timer, so each one is followed by another only while something
    /// else is pending.
    fn watch_once_on_swoole(&self) -> Outcome {
        let fork = fork::count();
        let tick = self.callback(move |stack| {
            let is_pending = is_anything_else_pending();
            request::own_timers().update(|count| count - 1);
            if fork == fork::count() { stack.look_on_swoole(is_pending).or_else(report_uncaught) } else { Ok(()) }
        })?;
        request::own_timers().update(|count| count + 1);
        self.delay_on_swoole(INTERVAL, tick).map(drop)
    }

    fn look_on_swoole(&self, is_pending: Outcome<bool>) -> Outcome {
        let owner = self.owner();
        let goes_on =
            matches!(is_pending, Ok(true)) && owner.as_ref().is_some_and(|(pool, hooks)| (hooks.holds_places)(pool));
        self.data().watch.running.set(goes_on.then(fork::count));
        let Some((pool, hooks)) = owner else {
            return is_pending.map(drop);
        };
        if goes_on { self.watch_once_on_swoole() } else { is_pending.map(drop) }?;
        (hooks.yield_idle)(&pool)
    }
}

/// Swoole counts the descriptors of its signals and its thread pool as events, though they keep no
/// loop alive.
fn is_anything_else_pending() -> Outcome<bool> {
    let number = |stats: &Value, name| stats.entry(name).and_then(|number| number.as_int()).unwrap_or_default();
    if number(&TIMER.call_named(c"stats", &[])?, "num") > request::own_timers().get() {
        return Ok(true);
    }
    let stats = COROUTINE.call_named(c"stats", &[])?;
    let idle_events = i64::from(number(&stats, "aio_worker_num") > 0) + i64::from(signals::is_any_blocked());
    Ok(number(&stats, "aio_task_num") > 0 || number(&stats, "event_num") > idle_events)
}
