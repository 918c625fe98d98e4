//! A timer with which a pool notices that other workers wait. It never keeps the event loop alive.

use std::cell::{Cell, RefCell};

use super::fiber::REPEAT;
use super::{Flavour, NativeStack};
use crate::exceptions::report_uncaught;
use crate::os::fork;
use crate::peers::EVENT;
use crate::runtime::coroutine;
use crate::zend::declare::STD_CLASS;
use crate::zend::{Callback, Outcome, Value, for_all, frames, request};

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

    /// Outside a coroutine there may never be a loop, as in the process that starts a server.
    pub fn may_never_watch(&self) -> Outcome<bool> {
        Ok(self.flavour() == Flavour::Swoole && !self.is_watching() && !coroutine::is_in_coroutine()?)
    }

    pub fn start_watch(&self) -> Outcome {
        // A timer outside a coroutine would create an event loop, and `Co\run()` then refuses to.
        if request::is_tearing_down() || self.may_never_watch()? || self.is_watching() {
            return Ok(());
        }
        self.start_watch_in_loop()
    }

    fn start_watch_in_loop(&self) -> Outcome {
        let (watch, fork) = (&self.data().watch, fork::count());
        watch.running.set(Some(fork));
        let started = match self.flavour() == Flavour::Swoole {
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
            let looked = match stack.owner().filter(|(pool, owner)| owner.holds_places(pool)) {
                _ if fork != fork::count() => Ok(()),
                Some((pool, owner)) => owner.yield_idle(&pool),
                None => stack.stop_watch(),
            };
            looked.or_else(report_uncaught)
        })?;
        let timer = self.scheduler()?.call(&REPEAT, &[INTERVAL.into(), tick.into_closure()])?;
        let _inherited = self.data().watch.timer.replace(Some(timer));
        Ok(())
    }

    /// Swoole cannot unreference a timer. So after each one the loop is left to decide whether it has
    /// work, and only its next turn sets another.
    fn watch_once_on_swoole(&self) -> Outcome {
        let fork = fork::count();
        let tick = self.callback(move |stack| match fork == fork::count() {
            true => stack.look_on_swoole().or_else(report_uncaught),
            false => Ok(()),
        })?;
        self.delay_on_swoole(INTERVAL, tick).map(drop)
    }

    fn look_on_swoole(&self) -> Outcome {
        self.data().watch.running.set(None);
        let Some((pool, owner)) = self.owner().filter(|(pool, owner)| owner.holds_places(pool)) else {
            return Ok(());
        };
        // A timer also runs as it is thrown away along with its loop.
        if coroutine::is_in_coroutine()? || !frames::began_in_destructor() {
            request::resting_watchers().borrow_mut().push(self.id());
            let go_on = Callback::new(&STD_CLASS.construct(&[])?, |_, _| watch_again().or_else(report_uncaught))?;
            before_each_turn(go_on.into())?;
        }
        owner.yield_idle(&pool)
    }
}

fn before_each_turn(callback: Value) -> Outcome {
    EVENT.call_named(c"cycle", &[callback, true.into()]).map(drop)
}

fn watch_again() -> Outcome {
    before_each_turn(Value::NULL)?;
    let stacks = request::resting_watchers().take().into_iter().filter_map(|id| id.object()?.into_native());
    for_all(stacks, |stack: NativeStack| match stack.flavour() == Flavour::Swoole && !stack.is_watching() {
        true => stack.start_watch_in_loop(),
        false => Ok(()),
    })
}
