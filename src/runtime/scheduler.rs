//! `SchedulerInterface`: what a `FiberStack` needs of an event loop.

use crate::zend::declare::*;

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

pub static SCHEDULER_INTERFACE: Class =
    Class { abstract_methods: SIGNATURES, ..class(Kind::Interface, c"Windwalker\\Pool\\Stack\\SchedulerInterface") };
