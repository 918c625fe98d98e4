//! A stack's wake-ups and one-off timers, on Swoole and OpenSwoole.
//!
//! With `max_concurrency`, OpenSwoole holds back every coroutine that its loop starts, ours too, while
//! waiters fill the quota. A coroutine's child is exempt, so there a child stands in for a callback.

use std::cell::{Cell, RefCell};

use super::{NativeStack, SWOOLE_CHANNEL, SWOOLE_MAX_SIZE, SWOOLE_STACK};
use crate::engine::Key;
use crate::exceptions::report_uncaught;
use crate::os::fork;
use crate::peers::{CHANNEL, COROUTINE, EVENT, OPEN_COROUTINE, TIMER};
use crate::runtime::coroutine::{TIMER_GRAIN, is_in_coroutine, spawn};
use crate::zend::declare::ERROR;
use crate::zend::{Args, Callback, Object, Outcome, Value, finally, for_all, frames, request};

#[derive(Default)]
pub struct State {
    /// Waiters to resume when the event loop next has its turn.
    to_resume: RefCell<Vec<Key>>,
    /// A waiter is running inside the call that resumed it.
    is_resuming: Cell<bool>,
    is_open_swoole: Cell<bool>,
}

impl State {
    pub fn detect(&self) {
        self.is_open_swoole.set(OPEN_COROUTINE.loaded().is_some());
    }

    pub fn forget_waiters(&self) {
        self.to_resume.take();
    }
}

impl NativeStack {
    pub(super) fn construct_swoole(&self, args: &Args) -> Outcome {
        if CHANNEL.load()?.is_none() {
            return Err(ERROR.throw("SwooleStack needs the swoole extension. Load it, or use FiberStack or PhpStack."));
        }
        let capacity = args.int(0).unwrap_or(10);
        self.set(&SWOOLE_MAX_SIZE, capacity)?;
        if self.class().is(&SWOOLE_STACK) {
            self.set_wholly_stock(true);
        } else if self.is_null(&SWOOLE_CHANNEL)? {
            // A subclass can see the property, so it gets the real thing.
            self.set(&SWOOLE_CHANNEL, CHANNEL.construct(&[capacity.into()])?)?;
        }
        Ok(())
    }

    fn uses_children(&self) -> Outcome<bool> {
        Ok(self.data().swoole.is_open_swoole.get() && is_in_coroutine()?)
    }

    /// Runs `callback` once the caller has yielded. Swoole drops a callback when it is out of
    /// coroutines, and it then runs without one.
    pub(super) fn defer(&self, callback: Callback) -> Outcome {
        let callback = callback.unfailing();
        let after_a_turn =
            |callback: &_, _: &_| COROUTINE.call_named(c"usleep", &[0.into()]).and_then(|_| invoke(callback));
        if !(self.uses_children()? && spawn(Callback::new(&callback, after_a_turn)?)?) {
            EVENT.call_named(c"defer", &[callback.into()])?;
        }
        Ok(())
    }

    /// Returns what [`cancel_delay`] takes. The callback also runs when its timer is cancelled.
    pub(super) fn delay_on_swoole(&self, seconds: f64, callback: Callback) -> Outcome<Value> {
        let (callback, seconds) = (callback.unfailing(), seconds.max(0.0) + TIMER_GRAIN);
        if self.uses_children()? {
            let channel = CHANNEL.construct(&[])?;
            let closed = channel.clone();
            let after_the_delay =
                move |callback: &_, _: &_| closed.call_named(c"pop", &[seconds.into()]).and_then(|_| invoke(callback));
            if spawn(Callback::new(&callback, after_the_delay)?)? {
                return Ok(channel.into());
            }
        }
        TIMER.call_named(c"after", &[((seconds * 1e3) as i64).into(), callback.into()])
    }

    /// Resuming a coroutine runs it there and then, so that is put off until the caller yields.
    pub(super) fn resume_coroutine(&self, waiter: Key) -> Outcome {
        let to_resume = &self.data().swoole.to_resume;
        // Listed first, because a preemptive scheduler can run the callback before `defer` returns.
        to_resume.borrow_mut().push(waiter);
        if to_resume.borrow().len() > 1 {
            return Ok(());
        }
        self.defer(self.callback(|stack| {
            for_all(stack.data().swoole.to_resume.take(), |waiter| stack.resume_now(waiter)).or_else(report_uncaught)
        })?)
    }

    /// A waiter that resumed the next in turn would nest them all in one call. And none may pass one that was
    /// woken earlier.
    pub(super) fn may_resume_at_once(&self) -> bool {
        let State { to_resume, is_resuming, .. } = &self.data().swoole;
        !is_resuming.get()
            && to_resume.borrow().is_empty()
            && self.data().fork.get() == fork::count()
            && !request::is_shutting_down()
            && frames::can_switch_fibers()
    }

    pub(super) fn resume_at_once(&self, waiter: Key) -> Outcome {
        // The call may have been refused, and that must strand nobody.
        self.resume_now(waiter).or_else(|thrown| finally(Err(thrown), || self.resume_coroutine(waiter)))
    }

    fn resume_now(&self, waiter: Key) -> Outcome {
        let (Some(id), is_resuming) = (self.parked_task(waiter), &self.data().swoole.is_resuming) else {
            return Ok(());
        };
        let was_resuming = is_resuming.replace(true);
        let resumed = COROUTINE.call_named(c"resume", &[id]).map(drop);
        is_resuming.set(was_resuming);
        resumed
    }
}

fn invoke(callback: &Object) -> Outcome {
    callback.call_closure(&[]).map(drop)
}
