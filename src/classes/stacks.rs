//! The four stacks.

use crate::connection::Connection;
use crate::peers::{CHANNEL, EVENT_LOOP};
use crate::runtime::revolt::REVOLT_SCHEDULER;
use crate::stack;
use crate::stack::members::*;
use crate::stack::{
    FIBER_PROPERTIES, FIBER_SCHEDULER, Flavour, NativeStack, PHP_PROPERTIES, PHP_SPL_STACK, SINGLE_PROPERTIES,
    SWOOLE_CHANNEL, SWOOLE_MAX_SIZE, SWOOLE_PROPERTIES, StackData,
};
use crate::zend::declare::*;
use crate::zend::{Args, Native, Outcome, own_handlers};

const MAKING_PHP: Method = method!(PHP_CONSTRUCT, construct_php);
const MAKING_SWOOLE: Method = method!(SWOOLE_CONSTRUCT, construct_swoole);
const MAKING_FIBER: Method = method!(FIBER_CONSTRUCT, construct_fiber);
const PUSHING: Method =
    method!(PUSH, |this: &NativeStack, args| stack::push(enter(this), Connection::new(args.object(0).clone())));
const POPPING: Method = method!(POP, |this: &NativeStack, args| stack::pop_for_userland(enter(this), args.number(0)));
const COUNTING: Method = method!(COUNT, |this: &NativeStack, _| stack::count(enter(this)));
const COUNTING_WAITERS: Method = method!(WAITING_COUNT, |this: &NativeStack, _| stack::waiting_count(enter(this)));
const STARTING: Method = method!(START_TIMER, stack::start_timer);
const STOPPING: Method = method!(STOP_TIMER, |this: &NativeStack, _| stack::stop_timer(this));

pub static SINGLE_STACK: Class = Class {
    interfaces: &[&STACK_INTERFACE],
    properties: declared(SINGLE_PROPERTIES),
    methods: &[PUSHING, POPPING, COUNTING, COUNTING_WAITERS],
    storage: storage::<StackData>(),
    ..class(Kind::Concrete, c"Windwalker\\Pool\\Stack\\SingleStack")
};

pub static PHP_STACK: Class = Class {
    interfaces: &[&STACK_INTERFACE],
    properties: declared(PHP_PROPERTIES),
    methods: &[MAKING_PHP, PUSHING, POPPING, COUNTING, COUNTING_WAITERS],
    storage: storage::<StackData>(),
    ..class(Kind::Concrete, c"Windwalker\\Pool\\Stack\\PhpStack")
};

pub static SWOOLE_STACK: Class = Class {
    interfaces: &[&STACK_INTERFACE, &TIMER_SUPPORTED_INTERFACE],
    properties: declared(SWOOLE_PROPERTIES),
    methods: &[MAKING_SWOOLE, PUSHING, POPPING, COUNTING, COUNTING_WAITERS, STARTING, STOPPING],
    storage: storage::<StackData>(),
    ..class(Kind::Transient, c"Windwalker\\Pool\\Stack\\SwooleStack")
};

pub static FIBER_STACK: Class = Class {
    interfaces: &[&STACK_INTERFACE, &TIMER_SUPPORTED_INTERFACE],
    properties: declared(FIBER_PROPERTIES),
    methods: &[MAKING_FIBER, PUSHING, POPPING, COUNTING, COUNTING_WAITERS, STARTING, STOPPING],
    storage: storage::<StackData>(),
    ..class(Kind::Transient, c"Windwalker\\Pool\\Stack\\FiberStack")
};

impl Native for StackData {
    const OVERRIDABLE: &'static [&'static Signature] = &[&PUSH, &POP, &COUNT, &WAITING_COUNT];
    const SLOTS: u32 = 1;
    const HIDES_STATE: bool = true;

    own_handlers!(StackData);

    fn created(this: &NativeStack) {
        let flavours = [(&PHP_STACK, Flavour::Php), (&SWOOLE_STACK, Flavour::Swoole), (&FIBER_STACK, Flavour::Fiber)];
        this.start(
            flavours.iter().find(|(class, _)| this.is_a(class)).map_or(Flavour::Single, |(_, flavour)| *flavour),
        );
    }

    fn expose(this: &NativeStack) -> Outcome {
        match this.flavour() {
            Flavour::Single => Ok(()),
            Flavour::Php => stack::move_into_spl_stack(this),
            Flavour::Swoole | Flavour::Fiber => {
                Err(ERROR.throw(format_args!("Trying to clone an uncloneable object of class {}", this.class())))
            }
        }
    }
}

fn enter(stack: &NativeStack) -> &NativeStack {
    stack.forget_inherited_waiters();
    stack
}

fn construct_php(stack: &NativeStack, args: &Args) -> Outcome {
    let backing = match args.optional_object(0) {
        Some(given) => given.clone(),
        None if stack.class().is(&PHP_STACK) && stack.is_null(&PHP_SPL_STACK)? => {
            stack.set_wholly_stock(true);
            return Ok(());
        }
        // A subclass can see the property, so it gets the real thing.
        None => SPL_STACK.construct(&[])?,
    };
    stack.set_wholly_stock(false);
    stack.set(&PHP_SPL_STACK, backing)
}

fn construct_swoole(stack: &NativeStack, args: &Args) -> Outcome {
    if CHANNEL.load()?.is_none() {
        return Err(ERROR.throw("SwooleStack needs the swoole extension. Load it, or use FiberStack or PhpStack."));
    }
    let capacity = args.int(0).unwrap_or(10);
    stack.set(&SWOOLE_MAX_SIZE, capacity)?;
    if stack.class().is(&SWOOLE_STACK) {
        stack.set_wholly_stock(true);
    } else if stack.is_null(&SWOOLE_CHANNEL)? {
        // A subclass can see the property, so it gets the real thing.
        stack.set(&SWOOLE_CHANNEL, CHANNEL.construct(&[capacity.into()])?)?;
    }
    Ok(())
}

fn construct_fiber(stack: &NativeStack, args: &Args) -> Outcome {
    let scheduler = match args.optional_object(0) {
        Some(given) => given.clone(),
        None if EVENT_LOOP.load()?.is_some() => REVOLT_SCHEDULER.construct(&[])?,
        None => {
            return Err(
                ERROR.throw("FiberStack needs a scheduler. Install revolt/event-loop, or pass a SchedulerInterface.")
            );
        }
    };
    stack.set(&FIBER_SCHEDULER, scheduler)
}
