//! The stacks: their declarations. One kind of native data serves all four.

#![deny(unsafe_code)]

mod alarm;
mod channel;
mod fiber;
mod handle;
mod revolt;
mod store;
mod swoole;
mod timer;
mod waiting;
mod warm;
mod watch;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

pub use fiber::SCHEDULER_INTERFACE;
pub use handle::{Stack, whole_seconds};
pub use revolt::REVOLT_SCHEDULER;
pub use waiting::{Owner, install_owner};
pub use warm::IdleList;

use crate::connection::{A_CONNECTION, Connection};
use crate::engine::WaitQueue;
use crate::line::Line;
use crate::peers::CHANNEL;
use crate::zend::declare::Access::Protected;
use crate::zend::declare::Initial::{Int, Null, Unset};
use crate::zend::declare::*;
use crate::zend::frames::TaskId;
use crate::zend::{Args, Instance, Native, ObjectId, Outcome, Value, own_handlers, traces};

pub const A_STACK: Type = instance_of(&STACK_INTERFACE);
pub const TIMEOUT: Param = optional(c"timeout", INT.or(NULL), c"null");
const A_SCHEDULER: Type = instance_of(&SCHEDULER_INTERFACE);
const AN_SPL_STACK: Type = instance_of(&SPL_STACK).or(NULL);

members!(SINGLE_PROPERTIES: PropertyOf<StackData> {
    SINGLE_CONNECTION = property(Protected, c"connection", MIXED, Null);
});

members!(PHP_PROPERTIES: PropertyOf<StackData> {
    PHP_SPL_STACK = property(Protected, c"stack", AN_SPL_STACK, Null);
});

members!(SWOOLE_PROPERTIES: PropertyOf<StackData> {
    SWOOLE_MAX_SIZE = property(Protected, c"maxSize", INT, Int(1));
    SWOOLE_CHANNEL = property(Protected, c"channel", instance_of(&CHANNEL).or(NULL), Null);
    SWOOLE_TIMER = property(Protected, c"timer", INT.or(NULL), Null);
});

members!(FIBER_PROPERTIES: PropertyOf<StackData> {
    FIBER_SCHEDULER = property(Protected, c"scheduler", A_SCHEDULER, Unset);
    FIBER_TIMER = property(Protected, c"timer", MIXED, Null);
});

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
    methods: &[without_body(&PUSH), without_body(&POP), without_body(&COUNT), without_body(&WAITING_COUNT)],
    ..class(Kind::Interface, c"Windwalker\\Pool\\Stack\\StackInterface")
};

pub static TIMER_SUPPORTED_INTERFACE: Class = Class {
    methods: &[without_body(&START_TIMER), without_body(&STOP_TIMER)],
    ..class(Kind::Interface, c"Windwalker\\Pool\\Stack\\TimerSupportedInterface")
};

const PUSHING: Method = method!(PUSH, |this: &NativeStack, args| this.push(Connection::new(args.object(0).clone())));
const POPPING: Method = method!(POP, |this: &NativeStack, args| this.pop_for_userland(args.number(0)));
const COUNTING: Method = method!(COUNT, |this: &NativeStack, _| this.count());
const COUNTING_WAITERS: Method = method!(WAITING_COUNT, |this: &NativeStack, _| this.waiting_count());
const STARTING: Method = method!(START_TIMER, NativeStack::start_timer);
const STOPPING: Method = method!(STOP_TIMER, |this: &NativeStack, _| this.stop_timer());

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
    methods: &[method!(PHP_CONSTRUCT, NativeStack::construct_php), PUSHING, POPPING, COUNTING, COUNTING_WAITERS],
    storage: storage::<StackData>(),
    ..class(Kind::Concrete, c"Windwalker\\Pool\\Stack\\PhpStack")
};

pub static SWOOLE_STACK: Class = Class {
    interfaces: &[&STACK_INTERFACE, &TIMER_SUPPORTED_INTERFACE],
    properties: declared(SWOOLE_PROPERTIES),
    methods: &[
        method!(SWOOLE_CONSTRUCT, NativeStack::construct_swoole),
        PUSHING,
        POPPING,
        COUNTING,
        COUNTING_WAITERS,
        STARTING,
        STOPPING,
    ],
    storage: storage::<StackData>(),
    ..class(Kind::Transient, c"Windwalker\\Pool\\Stack\\SwooleStack")
};

pub static FIBER_STACK: Class = Class {
    interfaces: &[&STACK_INTERFACE, &TIMER_SUPPORTED_INTERFACE],
    properties: declared(FIBER_PROPERTIES),
    methods: &[
        method!(FIBER_CONSTRUCT, NativeStack::construct_fiber),
        PUSHING,
        POPPING,
        COUNTING,
        COUNTING_WAITERS,
        STARTING,
        STOPPING,
    ],
    storage: storage::<StackData>(),
    ..class(Kind::Transient, c"Windwalker\\Pool\\Stack\\FiberStack")
};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Flavour {
    #[default]
    Single,
    Php,
    Swoole,
    Fiber,
}

#[derive(Default)]
pub struct StackData {
    flavour: Cell<Flavour>,
    /// The flavour again, if no method is overridden and no backing object can be seen.
    stock_flavour: Cell<Option<Flavour>>,
    /// The pool's `lifo` option, as of its last borrow on the general path.
    is_lifo: Cell<bool>,
    /// Idle connections, oldest first, that no PHP object holds.
    line: RefCell<Line<Connection>>,
    /// Of each waiter, the task that wakes it.
    queue: RefCell<WaitQueue<Value>>,
    /// The fork that the queue belongs to.
    fork: Cell<u32>,
    /// For each task that is inside an override of `pop()`, what the parent has given it.
    in_hand: RefCell<BTreeMap<TaskId, Option<Connection>>>,
    /// The pool that last used it.
    owner: Cell<ObjectId>,
    alarm: alarm::State,
    timer: timer::State,
    watch: watch::State,
    swoole: swoole::State,
    channel: channel::State,
}

traces!(StackData { line, channel });

pub type NativeStack = Instance<StackData>;

impl Native for StackData {
    const OVERRIDABLE: &'static [&'static Signature] = &[&PUSH, &POP, &COUNT, &WAITING_COUNT];
    const SLOTS: u32 = 1;
    const HIDES_STATE: bool = true;

    own_handlers!(StackData);

    fn created(this: &NativeStack) {
        this.data().fork.set(crate::os::fork::count());
        let flavours = [(&PHP_STACK, Flavour::Php), (&SWOOLE_STACK, Flavour::Swoole), (&FIBER_STACK, Flavour::Fiber)];
        if let Some((_, flavour)) = flavours.iter().find(|(class, _)| this.is_a(class)) {
            this.data().flavour.set(*flavour);
        }
        if this.flavour() == Flavour::Swoole {
            this.data().swoole.detect();
        }
        // For the others it is the constructor that decides.
        let has_no_backing = matches!(this.flavour(), Flavour::Single | Flavour::Fiber);
        this.set_wholly_stock(has_no_backing && this.is_all_stock());
    }

    fn expose(this: &NativeStack) -> Outcome {
        match this.flavour() {
            Flavour::Single => Ok(()),
            Flavour::Php => this.move_into_spl_stack(),
            Flavour::Swoole | Flavour::Fiber => {
                Err(ERROR.throw(format_args!("Trying to clone an uncloneable object of class {}", this.class())))
            }
        }
    }
}

impl NativeStack {
    fn flavour(&self) -> Flavour {
        self.data().flavour.get()
    }

    fn is_wholly_stock(&self) -> bool {
        self.data().stock_flavour.get().is_some()
    }

    fn set_wholly_stock(&self, is_wholly_stock: bool) {
        self.data().stock_flavour.set(is_wholly_stock.then(|| self.flavour()));
    }

    fn construct_php(&self, args: &Args) -> Outcome {
        let stack = match args.optional_object(0) {
            Some(given) => given.clone(),
            None if self.class().is(&PHP_STACK) && self.is_null(&PHP_SPL_STACK)? => {
                self.set_wholly_stock(true);
                return Ok(());
            }
            // A subclass can see the property, so it gets the real thing.
            None => SPL_STACK.construct(&[])?,
        };
        self.set_wholly_stock(false);
        self.set(&PHP_SPL_STACK, stack)
    }
}
