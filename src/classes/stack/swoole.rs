//! Coroutines and one-off timers, on Swoole and OpenSwoole.
//!
//! With `max_concurrency`, OpenSwoole holds back every coroutine that its loop starts, ours too, while
//! waiters fill the quota. A coroutine's child is exempt, so there a child stands in for a callback.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{NativeStack, SWOOLE_CHANNEL, SWOOLE_MAX_SIZE, SWOOLE_STACK};
use crate::engine::Key;
use crate::exceptions::report_uncaught;
use crate::peers::{CHANNEL, COROUTINE, EVENT, OPEN_COROUTINE, TIMER};
use crate::zend::declare::ERROR;
use crate::zend::{Args, Callback, Object, Outcome, Value, call_function, catch, for_all, request, rethrow};

/// Swoole's timers count whole milliseconds, and would otherwise end a wait early.
pub const TIMER_GRAIN: f64 = 0.001;

#[derive(Default)]
pub struct State {
    /// Waiters to resume when the event loop next has its turn.
    to_resume: RefCell<Vec<Key>>,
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

pub fn current_coroutine() -> Outcome<Option<Value>> {
    Ok(Some(COROUTINE.call_named(c"getcid", &[])?).filter(|id| id.as_int() > Some(0)))
}

pub fn is_in_coroutine() -> Outcome<bool> {
    Ok(current_coroutine()?.is_some())
}

/// Whether the running coroutine's last suspension ended in `Coroutine::cancel()`. A driver reports
/// that as an error of its own.
pub fn was_cancelled() -> bool {
    let ask = || Ok(is_in_coroutine()? && COROUTINE.call_named(c"iscanceled", &[])?.as_bool() == Some(true));
    COROUTINE.loaded().is_some() && ask().or_else(|thrown| catch(thrown).map(|_| false)).unwrap_or(true)
}

/// Lets other coroutines run if this is one, and otherwise blocks. PHP's own `usleep()` lets signal
/// handlers and time limits act. False if the coroutine was cancelled.
pub fn sleep(seconds: f64) -> Outcome<bool> {
    if COROUTINE.loaded().is_none() || !is_in_coroutine()? {
        return call_function(c"usleep", &[((seconds * 1e6).ceil() as i64).into()]).map(|_| true);
    }
    let channel = CHANNEL.construct(&[])?;
    channel.call_named(c"pop", &[seconds.max(TIMER_GRAIN).into()]).map(|_| !was_cancelled())
}

/// False if the coroutine was cancelled.
pub fn suspend() -> Outcome<bool> {
    Ok(COROUTINE.call_named(c"yield", &[])?.as_bool() != Some(false))
}

/// Runs `task` at once, in a new coroutine. False if Swoole has none to spare.
pub fn spawn(task: Callback) -> Outcome<bool> {
    Ok(COROUTINE.call_named(c"create", &[task.into()])?.as_int().is_some())
}

pub fn cancel_delay(timer: Value) -> Outcome {
    match timer.as_object() {
        Some(channel) if channel.is_destructed() => Ok(()),
        Some(channel) => channel.call_named(c"close", &[]).map(drop),
        None if timer.as_int().is_some() => TIMER.call_named(c"clear", &[timer]).map(drop),
        None => Ok(()),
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
            let resume = |waiter| match stack.parked_task(waiter) {
                Some(id) => COROUTINE.call_named(c"resume", &[id]).map(drop),
                None => Ok(()),
            };
            for_all(stack.data().swoole.to_resume.take(), resume).or_else(report_uncaught)
        })?)
    }
}

fn invoke(callback: &Object) -> Outcome {
    callback.call_closure(&[]).map(drop)
}

/// For a destructor. Swoole crashes if one suspends while it frees a coroutine's context, so `work` gets a
/// coroutine of its own. What it throws before it first suspends still comes out of this call.
pub fn without_suspending(subject: &Object, work: impl Fn(&Object) -> Outcome + Clone + 'static) -> Outcome {
    if request::is_tearing_down() || COROUTINE.loaded().is_none() || !is_in_coroutine()? {
        return work(subject);
    }
    let early_error = Rc::new(RefCell::new(None));
    let (for_caller, in_task) = (Rc::downgrade(&early_error), work.clone());
    let task = Callback::new(subject, move |subject, _| {
        in_task(subject).or_else(|thrown| match for_caller.upgrade() {
            Some(early_error) => catch(thrown).map(|error| *early_error.borrow_mut() = Some(error)),
            None => report_uncaught(thrown),
        })
    })?;
    match spawn(task)? {
        true => early_error.take().map_or(Ok(()), |error| Err(rethrow(error))),
        false => work(subject),
    }
}
