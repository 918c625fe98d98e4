//! `startTimer()` and `stopTimer()`.
//!
//! Timer ids start again in each event loop, and maybe in a forked child, so an old one would cancel
//! a stranger's timer. An id is used only while its timer is known to be alive.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use super::object::{FIBER_TIMER, Flavour, NativeStack, SWOOLE_TIMER, StackData};
use super::parts::StartedTimer;
use super::tasks;
use crate::os::fork;
use crate::peers::TIMER;
use crate::runtime::coroutine;
use crate::runtime::scheduler::REPEAT;
use crate::zend::declare::PropertyOf;
use crate::zend::{Args, Callback, Object, Outcome, Value, referent, weak_reference};

pub fn start_timer(stack: &NativeStack, args: &Args) -> Outcome {
    if running_timer(stack)?.is_some() {
        return Ok(());
    }
    let seconds = args.int(1).unwrap_or_default();
    let milliseconds = seconds.min(i32::MAX.into()).saturating_mul(1000);
    let (is_on_swoole, is_own) = (stack.flavour() == Flavour::Swoole, fork::Flag::raised());
    let started =
        Rc::new(StartedTimer { id: RefCell::default(), callback: OnceCell::new(), milliseconds, is_on_swoole, is_own });
    let (weak_stack, this) = (weak_reference(stack)?, Rc::clone(&started));
    let callback =
        Callback::new(args.object(0), move |handler, arguments| tick(&weak_stack, &this, handler, arguments))?;
    let weak = weak_reference(&callback)?;
    started.callback.get_or_init(|| weak);
    let _earlier = stack.data().timer.replace(Some(Rc::clone(&started)));
    let id = match stack.flavour() {
        Flavour::Swoole => {
            TIMER.call_named(c"tick", &[milliseconds.into(), callback.into_coroutine_body()?])?.as_int().into()
        }
        _ => stack.scheduler()?.call(&REPEAT, &[(seconds as f64).into(), callback.into_closure()])?,
    };
    started.id.replace(Some(Value::clone(&id)));
    stack.set(timer_property(stack), id)
}

pub fn stop_timer(stack: &NativeStack) -> Outcome {
    let running = running_timer(stack)?;
    let _id = stack.data().timer.take().filter(|_| running.is_some()).map(|started| started.id.take());
    stack.set(timer_property(stack), Value::NULL)?;
    running.map_or(Ok(()), |id| cancel_timer(stack, id))
}

fn timer_property(stack: &NativeStack) -> &'static PropertyOf<StackData> {
    if stack.flavour() == Flavour::Swoole { &SWOOLE_TIMER } else { &FIBER_TIMER }
}

fn cancel_timer(stack: &NativeStack, id: Value) -> Outcome {
    if stack.flavour() == Flavour::Swoole { coroutine::cancel_delay(id) } else { tasks::cancel(stack, id) }
}

fn running_timer(stack: &NativeStack) -> Outcome<Option<Value>> {
    let id = stack.get(timer_property(stack))?;
    let started = stack.data().timer.borrow().clone();
    // An id that a subclass has put there is believed.
    let Some(started) =
        started.filter(|ours| ours.id.borrow().as_ref().is_some_and(|ours| ours.as_int() == id.as_int()))
    else {
        return Ok(Some(id).filter(|id| !id.is_null()));
    };
    let mut is_alive = !id.is_null() && started.is_own.get();
    if is_alive && stack.flavour() == Flavour::Swoole {
        let interval = TIMER.call_named(c"info", std::slice::from_ref(&id))?.entry("interval");
        is_alive = started.callback.get().and_then(referent).is_some()
            && interval.and_then(|interval| interval.as_int()) == Some(started.milliseconds);
    }
    Ok(is_alive.then_some(id))
}

fn tick(stack: &Object, this: &Rc<StartedTimer>, handler: &Object, arguments: &[Value]) -> Outcome {
    let stack = referent(stack).and_then(NativeStack::cast_owned);
    let is_current = |stack: &NativeStack| stack.data().timer.borrow().as_ref().is_some_and(|it| Rc::ptr_eq(it, this));
    match stack {
        // An inherited timer that was stopped or replaced. It fires, so its id is still its own.
        Some(stack) if !this.is_own.get() && !is_current(&stack) => {
            this.id.take().map_or(Ok(()), |id| cancel_timer(&stack, id))
        }
        // A tick that hangs must not keep the callback alive after its timer.
        _ if this.is_on_swoole => {
            let id = [this.id.borrow().clone().unwrap_or(Value::NULL)];
            let run = move |handler: &Object, _: &[Value]| handler.call_closure(&id).map(drop);
            match coroutine::is_in_coroutine()? {
                true => coroutine::spawn(Callback::new(handler, run)?).map(drop),
                false => run(handler, &[]),
            }
        }
        _ => handler.call_closure(arguments).map(drop),
    }
}
