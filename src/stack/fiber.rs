//! Fibers and one-off timers, on a `SchedulerInterface`.

use super::{FIBER_SCHEDULER, NativeStack, REVOLT_SCHEDULER};
use crate::engine::Key;
use crate::peers::EVENT_LOOP;
use crate::zend::declare::*;
use crate::zend::{Args, Callback, Object, Outcome, Value, catch, finally, request, rethrow};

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

    pub(super) fn scheduler(&self) -> Outcome<Object> {
        self.object(&FIBER_SCHEDULER)
    }

    pub(super) fn resume_fiber(&self, waiter: Key) -> Outcome {
        let resume = || self.parked_task(waiter).map_or(Ok(()), |task| self.scheduler()?.run(&RESUME, &[task]));
        let Err(thrown) = resume() else {
            return Ok(());
        };
        let error = catch(thrown)?;
        if error.is_a(&ERROR) {
            // Something else is waking it, or nothing can. Either way its grant must not be held.
            self.data().queue.borrow_mut().revoke(waiter);
            return Ok(());
        }
        // This one is the caller's own, as from a signal handler. It may have come before the wake-up.
        finally(Err(rethrow(error)), resume)
    }

    pub(super) fn delay_on_scheduler(&self, seconds: f64, callback: Callback) -> Outcome<Value> {
        self.scheduler()?.call(&DELAY, &[seconds.into(), callback.into_closure()])
    }

    /// At the very end the event loop may have been destroyed, and no timer fires any more.
    pub(super) fn cancel_on_scheduler(&self, timer: Value) -> Outcome {
        if request::is_tearing_down() { Ok(()) } else { self.scheduler()?.run(&CANCEL, &[timer]) }
    }
}
