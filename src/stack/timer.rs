//! `startTimer()` and `stopTimer()`.
//!
//! Timer ids start again in each event loop, and maybe in a forked child, so a stale one would cancel
//! a stranger's timer. An id is used only while its timer is known to be alive.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use super::fiber::REPEAT;
use super::{FIBER_TIMER, Flavour, NativeStack, SWOOLE_TIMER, StackData};
use crate::os::fork;
use crate::peers::{COROUTINE, TIMER};
use crate::runtime::coroutine;
use crate::zend::declare::PropertyOf;
use crate::zend::{Args, Callback, Object, Outcome, Value};

struct Started {
    /// Taken when the timer is cancelled, because an id may be an object that holds the callback.
    id: RefCell<Option<Value>>,
    /// Weak: the event loop frees the callback along with its timer.
    callback: OnceCell<Object>,
    milliseconds: i64,
    fork: u32,
}

#[derive(Default)]
pub struct State(RefCell<Option<Rc<Started>>>);

impl NativeStack {
    pub(super) fn start_timer(&self, args: &Args) -> Outcome {
        if self.running_timer()?.is_some() {
            return Ok(());
        }
        let seconds = args.int(1).unwrap_or_default();
        let milliseconds = seconds.min(i32::MAX.into()).saturating_mul(1000);
        let started =
            Rc::new(Started { id: RefCell::default(), callback: OnceCell::new(), milliseconds, fork: fork::count() });
        let (stack, this) = (self.weak_reference()?, Rc::clone(&started));
        let callback =
            Callback::new(args.object(0), move |handler, arguments| tick(&stack, &this, handler, arguments))?;
        let weak = callback.weak_reference()?;
        started.callback.get_or_init(|| weak);
        let _earlier = self.data().timer.0.replace(Some(Rc::clone(&started)));
        let id = match self.flavour() {
            Flavour::Swoole => TIMER.call_named(c"tick", &[milliseconds.into(), callback.into()])?.as_int().into(),
            _ => self.scheduler()?.call(&REPEAT, &[(seconds as f64).into(), callback.into_closure()])?,
        };
        started.id.replace(Some(Value::clone(&id)));
        self.set(self.timer_property(), id)
    }

    pub(super) fn stop_timer(&self) -> Outcome {
        let running = self.running_timer()?;
        let _id = self.data().timer.0.take().filter(|_| running.is_some()).map(|started| started.id.take());
        self.set(self.timer_property(), Value::NULL)?;
        running.map_or(Ok(()), |id| self.cancel_timer(id))
    }

    fn timer_property(&self) -> &'static PropertyOf<StackData> {
        if self.flavour() == Flavour::Swoole { &SWOOLE_TIMER } else { &FIBER_TIMER }
    }

    fn cancel_timer(&self, id: Value) -> Outcome {
        if self.flavour() == Flavour::Swoole { coroutine::cancel_delay(id) } else { self.cancel_on_scheduler(id) }
    }

    fn running_timer(&self) -> Outcome<Option<Value>> {
        let id = self.get(self.timer_property())?;
        let started = self.data().timer.0.borrow().clone();
        // An id that a subclass has put there is believed.
        let Some(started) =
            started.filter(|ours| ours.id.borrow().as_ref().is_some_and(|ours| ours.as_int() == id.as_int()))
        else {
            return Ok(Some(id).filter(|id| !id.is_null()));
        };
        let mut is_alive = !id.is_null() && started.fork == fork::count();
        if is_alive && self.flavour() == Flavour::Swoole {
            let interval = TIMER.call_named(c"info", std::slice::from_ref(&id))?.entry("interval");
            is_alive = started.callback.get().and_then(Object::referent).is_some()
                && interval.and_then(|interval| interval.as_int()) == Some(started.milliseconds);
        }
        Ok(is_alive.then_some(id))
    }
}

fn tick(stack: &Object, this: &Rc<Started>, handler: &Object, arguments: &[Value]) -> Outcome {
    let stack: Option<NativeStack> = stack.referent().and_then(Object::into_native);
    let is_current =
        |stack: &NativeStack| stack.data().timer.0.borrow().as_ref().is_some_and(|it| Rc::ptr_eq(it, this));
    match stack {
        // An inherited timer that was stopped or replaced. It fires, so its id is still its own.
        Some(stack) if this.fork != fork::count() && !is_current(&stack) => {
            this.id.take().map_or(Ok(()), |id| stack.cancel_timer(id))
        }
        // A tick that hangs must not keep the callback alive after its timer.
        Some(stack) if stack.flavour() == Flavour::Swoole && coroutine::is_in_coroutine()? => {
            COROUTINE.call_named(c"create", &[&[handler.into()], arguments].concat()).map(drop)
        }
        _ => handler.call_closure(arguments).map(drop),
    }
}
