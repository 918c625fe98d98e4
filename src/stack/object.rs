//! The PHP object. One kind of native data serves all four stacks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::OnceLock;

use super::list::List;
use super::members::{A_SCHEDULER, AN_SPL_STACK, WAITING_COUNT};
use super::parts::{Alarm, ChannelState, Resumer, StartedTimer, Watch};
use crate::connection::Connection;
use crate::engine::{Key, Nanos, Verdict, WaitQueue, Want};
use crate::os::fork;
use crate::peers::{CHANNEL, OPEN_COROUTINE};
use crate::runtime::revolt::REVOLT_SCHEDULER;
use crate::zend::declare::Access::Protected;
use crate::zend::declare::Initial::{Int, Null, Unset};
use crate::zend::declare::*;
use crate::zend::frames::TaskId;
use crate::zend::{Instance, Object, ObjectId, Outcome, Value, traces};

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

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Flavour {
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
    pub(super) stock_flavour: Cell<Option<Flavour>>,
    /// The pool's `lifo` option, as of its last borrow on the general path.
    pub(super) is_lifo: Cell<bool>,
    /// Idle connections that no PHP object holds.
    pub(super) list: RefCell<List>,
    /// Of each waiter, the task that wakes it.
    pub(super) queue: RefCell<WaitQueue<Value>>,
    /// False while the queue has a parent process's waiters.
    is_queue_own: fork::Flag,
    /// For each task that is inside an override of `pop()`, what the parent has given it.
    pub(super) in_hand: RefCell<BTreeMap<TaskId, Option<Connection>>>,
    /// The pool that last used it.
    owner: Cell<ObjectId>,
    pub(super) alarm: Alarm,
    pub(super) timer: RefCell<Option<Rc<StartedTimer>>>,
    pub(super) watch: Watch,
    pub(super) swoole: Resumer,
    pub(super) channel: ChannelState,
}

traces!(StackData { list, channel });

pub type NativeStack = Instance<StackData>;

pub(super) enum Backing {
    /// The list, or a `SingleStack`'s property.
    Own,
    Spl(Object),
    Channel(Object),
}

impl NativeStack {
    pub fn start(&self, flavour: Flavour) {
        self.data().is_queue_own.set(true);
        self.data().flavour.set(flavour);
        if flavour == Flavour::Swoole {
            self.data().swoole.is_open_swoole.set(OPEN_COROUTINE.loaded().is_some());
        }
        // For `PhpStack` and `SwooleStack`, the constructor decides whether the stack is wholly stock.
        self.set_wholly_stock(matches!(flavour, Flavour::Single | Flavour::Fiber) && self.is_all_stock());
    }

    pub fn flavour(&self) -> Flavour {
        self.data().flavour.get()
    }

    pub(super) fn is_wholly_stock(&self) -> bool {
        self.data().stock_flavour.get().is_some()
    }

    pub fn set_wholly_stock(&self, is_wholly_stock: bool) {
        self.data().stock_flavour.set(is_wholly_stock.then(|| self.flavour()));
    }

    #[inline(always)]
    pub fn is_stock_queue(&self) -> bool {
        matches!(self.data().stock_flavour.get(), Some(Flavour::Swoole | Flavour::Fiber))
    }

    pub fn can_wait(&self) -> bool {
        matches!(self.flavour(), Flavour::Swoole | Flavour::Fiber)
    }

    /// A scheduler of the user's may have a clock of its own, as in tests. Its waits need a timer each.
    pub(super) fn keeps_real_time(&self) -> bool {
        let is_revolt = |scheduler: Value| scheduler.as_object().is_some_and(|it| it.class().is(&REVOLT_SCHEDULER));
        self.flavour() == Flavour::Swoole || self.stored(&FIBER_SCHEDULER).is_some_and(is_revolt)
    }

    /// An overridden `waitingCount()` may ask the channel, so that is where callers must wait.
    pub(super) fn waits_in_channel(&self) -> bool {
        self.flavour() == Flavour::Swoole
            && !self.is_stock(&WAITING_COUNT)
            && self.stored(&SWOOLE_CHANNEL).is_some_and(|channel| !channel.is_null())
    }

    pub fn is_watching(&self) -> bool {
        self.data().watch.is_running.get()
    }

    pub(super) fn scheduler(&self) -> Outcome<Object> {
        self.object(&FIBER_SCHEDULER)
    }

    pub(super) fn backing(&self) -> Outcome<Backing> {
        let backing = match self.flavour() {
            _ if self.is_wholly_stock() => None,
            Flavour::Php => self.optional_object(&PHP_SPL_STACK)?.map(Backing::Spl),
            Flavour::Swoole => self.optional_object(&SWOOLE_CHANNEL)?.map(Backing::Channel),
            Flavour::Single | Flavour::Fiber => None,
        };
        Ok(backing.unwrap_or(Backing::Own))
    }

    pub fn waiting(&self) -> i64 {
        self.data().queue.borrow().waiting()
    }

    /// Waiters that have been woken to go on, and have not run yet.
    pub fn granted(&self) -> i64 {
        self.data().queue.borrow().granted()
    }

    /// For a stock stack: whether all its connections are promised to waiters.
    #[inline(always)]
    pub fn is_exhausted(&self) -> bool {
        self.list_len() == self.granted()
    }

    /// When the first in line began to wait.
    pub fn first_arrival(&self) -> Option<Nanos> {
        self.data().queue.borrow().first().map(|(arrival, _)| arrival)
    }

    pub(super) fn suspended_task(&self, waiter: Key) -> Option<Value> {
        self.data().queue.borrow().suspended_task(waiter).cloned()
    }

    #[inline(always)]
    pub(super) fn join(&self, task: Value, want: Want, deadline: Nanos) -> Key {
        self.forget_inherited_waiters();
        self.data().queue.borrow_mut().join(task, want, deadline)
    }

    /// True if the waiter has to be woken for this verdict.
    #[inline(always)]
    pub(super) fn decide(&self, waiter: Key, verdict: Verdict) -> bool {
        self.forget_inherited_waiters();
        self.data().queue.borrow_mut().decide(waiter, verdict)
    }

    /// A forked child must not wake its parent's tasks.
    #[inline(always)]
    pub fn forget_inherited_waiters(&self) {
        if !self.data().is_queue_own.get() {
            self.forget_waiters();
        }
    }

    #[cold]
    fn forget_waiters(&self) {
        self.data().is_queue_own.set(true);
        let _tasks = self.data().queue.borrow_mut().forget_all();
        self.data().swoole.to_resume.take();
        self.data().alarm.forget();
    }

    pub fn belong_to(&self, pool: ObjectId) {
        self.data().owner.set(pool);
    }

    pub(super) fn owner(&self) -> Option<Box<dyn Owner>> {
        FIND_OWNER.get()?(self.data().owner.get().object()?, self)
    }

    pub fn set_lifo(&self, is_lifo: bool) {
        self.data().is_lifo.set(is_lifo);
    }

    /// For a stock stack: whether it has neither connections nor a timer. Runs no PHP code.
    pub fn is_bare(&self) -> bool {
        match self.flavour() {
            Flavour::Single => self.stored(&SINGLE_CONNECTION).is_some_and(|held| held.is_null()),
            flavour => flavour == Flavour::Php && self.list_len() == 0,
        }
    }

    pub fn list_len(&self) -> i64 {
        self.data().list.borrow().len()
    }

    pub(super) fn put(&self, connection: Connection) -> Outcome {
        if self.flavour() == Flavour::Single {
            return self.set(&SINGLE_CONNECTION, connection);
        }
        self.data().list.borrow_mut().push(connection, true);
        Ok(())
    }

    pub(super) fn take(&self) -> Outcome<Option<Connection>> {
        match self.flavour() {
            Flavour::Single => match self.empty(&SINGLE_CONNECTION)? {
                held if held.is_null() => Ok(None),
                held => Connection::returned_by("SingleStack::pop", held).map(Some),
            },
            flavour => Ok(self.data().list.borrow_mut().pop(flavour == Flavour::Php || self.data().is_lifo.get())),
        }
    }

    /// For a stock stack.
    /// For a stack that gives its newest first. `is_late` must run no PHP code.
    pub fn pass_over_late(&self, is_late: impl Fn(&Connection) -> bool) {
        self.data().list.borrow_mut().pass_over_late(is_late);
    }

    pub fn contains(&self, connection: &Connection) -> Outcome<bool> {
        match self.flavour() {
            Flavour::Single => Ok(self.get(&SINGLE_CONNECTION)?.as_object() == Some(connection)),
            _ => Ok(self.data().list.borrow().position(connection).is_some()),
        }
    }

    /// For a stock stack.
    pub fn remove(&self, connection: &Connection) -> Outcome {
        if self.flavour() == Flavour::Single && self.contains(connection)? {
            return self.set(&SINGLE_CONNECTION, Value::NULL);
        }
        let _removed = self.data().list.borrow_mut().remove(connection);
        Ok(())
    }
}

/// What a pool does for the stack that it uses.
pub trait Owner {
    /// Wakes the waiters that can be served.
    fn serve(&self) -> Outcome;

    /// Stands in for a `pop()` that has to wait, so that a free slot ends it as a push does.
    fn pop(&self, timeout: Option<f64>) -> Outcome<Connection>;

    /// Whether it has anything that another worker could be waiting for.
    fn holds_places(&self) -> bool;

    fn yield_idle(&self) -> Outcome;
}

/// Gives `None` unless the object is a pool that still has that stack.
type FindOwner = fn(Object, &NativeStack) -> Option<Box<dyn Owner>>;

pub static FIND_OWNER: OnceLock<FindOwner> = OnceLock::new();
