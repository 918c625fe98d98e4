//! `RevoltScheduler`: the default scheduler of a `FiberStack`.

use super::scheduler::{CANCEL, CURRENT_TASK, DELAY, REPEAT, RESUME, SCHEDULER_INTERFACE, SUSPEND};
use crate::peers::{EVENT_LOOP, SUSPENSION};
use crate::zend::declare::{Class, Kind, TYPE_ERROR, class, method};
use crate::zend::{Args, Object, Outcome};

pub static REVOLT_SCHEDULER: Class = Class {
    interfaces: &[&SCHEDULER_INTERFACE],
    methods: &[
        method!(CURRENT_TASK, |_: &Object, _| EVENT_LOOP.call_named(c"getsuspension", &[])),
        method!(SUSPEND, |_: &Object, args| suspension(args)?.call_named(c"suspend", &[]).map(drop)),
        method!(RESUME, |_: &Object, args| suspension(args)?.call_named(c"resume", &[]).map(drop)),
        method!(DELAY, |_: &Object, args| EVENT_LOOP.call_named(c"delay", args.all())),
        method!(REPEAT, |_: &Object, args| {
            let timer = EVENT_LOOP.call_named(c"repeat", args.all())?;
            EVENT_LOOP.call_named(c"unreference", &[timer])
        }),
        method!(CANCEL, |_: &Object, args| EVENT_LOOP.call_named(c"cancel", args.all()).map(drop)),
    ],
    ..class(Kind::Concrete, c"Windwalker\\Pool\\Stack\\RevoltScheduler")
};

fn suspension(args: &Args) -> Outcome<&Object> {
    let task = args.object(0);
    if task.is_a(&SUSPENSION) {
        return Ok(task);
    }
    Err(TYPE_ERROR.throw(format_args!("The task must be a {}, {} given", SUSPENSION.name(), task.class())))
}
