//! The interfaces of a stack, and the signatures of its methods.

use crate::connection::A_CONNECTION;
use crate::runtime::scheduler::SCHEDULER_INTERFACE;
use crate::zend::declare::*;

pub const A_STACK: Type = instance_of(&STACK_INTERFACE);
pub const TIMEOUT: Param = optional(c"timeout", INT.or(NULL), c"null");
pub const A_SCHEDULER: Type = instance_of(&SCHEDULER_INTERFACE);
pub const AN_SPL_STACK: Type = instance_of(&SPL_STACK).or(NULL);

members!(SIGNATURES: Signature {
    PUSH = public(c"push", &[param(c"connection", A_CONNECTION)], VOID);
    POP = public(c"pop", &[TIMEOUT], A_CONNECTION);
    COUNT = public(c"count", &[], INT);
    WAITING_COUNT = public(c"waitingCount", &[], INT);
    START_TIMER = public(
        c"startTimer",
        &[param(c"handler", instance_of(&CLOSURE)), param(c"intervalSeconds", INT)],
        VOID,
    );
    STOP_TIMER = public(c"stopTimer", &[], VOID);
    PHP_CONSTRUCT = public(c"__construct", &[optional(c"stack", AN_SPL_STACK, c"null")], UNTYPED);
    SWOOLE_CONSTRUCT = public(c"__construct", &[optional(c"maxSize", INT, c"10")], UNTYPED);
    FIBER_CONSTRUCT =
        public(c"__construct", &[optional(c"scheduler", A_SCHEDULER.or(NULL), c"null")], UNTYPED);
});

pub static STACK_INTERFACE: Class = Class {
    interfaces: &[&COUNTABLE],
    abstract_methods: &[&PUSH, &POP, &COUNT, &WAITING_COUNT],
    ..class(Kind::Interface, c"Windwalker\\Pool\\Stack\\StackInterface")
};

pub static TIMER_SUPPORTED_INTERFACE: Class = Class {
    abstract_methods: &[&START_TIMER, &STOP_TIMER],
    ..class(Kind::Interface, c"Windwalker\\Pool\\Stack\\TimerSupportedInterface")
};
