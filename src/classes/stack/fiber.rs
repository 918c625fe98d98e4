//! Parking, waking and timers on a `SchedulerInterface`.

use super::{FIBER_SCHEDULER, FIBER_TIMER, NativeStack, REVOLT_SCHEDULER};
use crate::classes::peers::EVENT_LOOP;
use crate::engine::{Key, Refusal, Verdict};
use crate::zend::declare::*;
use crate::zend::{Args, Callback, Object, Outcome, Value, finally, request};

const TASK: Param = param(c"task", OBJECT);
const TIMED: &[Param] = &[param(c"seconds", FLOAT), param(c"callback", instance_of(&CLOSURE))];

members!(SIGNATURES: Signature {
    CURRENT_TASK = public(c"currentTask", &[], OBJECT);
    SUSPEND = public(c"suspend", &[TASK], VOID);
    RESUME = public(c"resume", &[TASK], VOID);
    DELAY = public(c"delay", TIMED, MIXED);
    REPEAT = public(c"repeat", TIMED, MIXED);
    CANCEL = public(c"cancel", &[param(c"timer", MIXED)], VOID);
});

pub static SCHEDULER_INTERFACE: Class = Class {
    methods: &[
        without_body(&CURRENT_TASK),
        without_body(&SUSPEND),
        without_body(&RESUME),
        without_body(&DELAY),
        without_body(&REPEAT),
        without_body(&CANCEL),
    ],
    ..class(Kind::Interface, c"Windwalker\\Pool\\Stack\\SchedulerInterface")
};

impl NativeStack {
    pub(super) fn construct_fiber(&self, args: &Args) -> Outcome {
        let scheduler = match args.optional_object(0) {
            Some(given) => given.clone(),
            None if EVENT_LOOP.load()?.is_some() => REVOLT_SCHEDULER.construct(&[])?,
            None => {
                return Err(ERROR
                    .throw("FiberStack needs a scheduler. Install revolt/event-loop, or pass a SchedulerInterface."));
            }
        };
        self.set(&FIBER_SCHEDULER, scheduler)
    }

    fn scheduler(&self) -> Outcome<Object> {
        self.object(&FIBER_SCHEDULER)
    }

    pub(super) fn current_fiber_task(&self) -> Outcome<Object> {
        self.scheduler()?.call_for_object(&CURRENT_TASK, &[])
    }

    /// A scheduler cannot say why a task woke, so the queue's verdict has to.
    pub(super) fn park_fiber(&self, task: &Object, key: Key, seconds: Option<f64>) -> Outcome<Option<Refusal>> {
        let scheduler = self.scheduler()?;
        let start_timer = |seconds: f64| {
            let callback = Callback::closure(time_out, self, key.to_bits())?;
            scheduler.call(&DELAY, &[seconds.into(), callback])
        };
        let timer = seconds.map(start_timer).transpose()?;
        let suspended = scheduler.run(&SUSPEND, &[task.into()]);
        finally(suspended, || timer.map_or(Ok(()), |timer| cancel(&scheduler, timer)))?;
        Ok(None)
    }

    pub(super) fn wake_fiber(&self, task: &Object) -> Outcome {
        self.scheduler()?.run(&RESUME, &[task.into()])
    }

    pub(super) fn start_fiber_timer(&self, args: &Args) -> Outcome {
        if !self.is_null(&FIBER_TIMER)? {
            return Ok(());
        }
        let timer = self.scheduler()?.call(&REPEAT, &[args.number(1).into(), args.value(0)])?;
        self.set(&FIBER_TIMER, timer)
    }

    pub(super) fn stop_fiber_timer(&self) -> Outcome {
        let timer = self.empty(&FIBER_TIMER)?;
        if timer.is_null() { Ok(()) } else { cancel(&self.scheduler()?, timer) }
    }
}

/// At the very end the event loop may have been destroyed, and no timer fires any more.
fn cancel(scheduler: &Object, timer: Value) -> Outcome {
    if request::is_tearing_down() { Ok(()) } else { scheduler.run(&CANCEL, &[timer]) }
}

fn time_out(stack: &Object, key: u64) -> Outcome {
    let stack: &NativeStack = stack.as_native().expect("started by a stack");
    Key::from_bits(key).map_or(Ok(()), |key| stack.wake(key, &Verdict::TimedOut))
}
