//! A timer with which a pool notices that other workers wait. It never keeps the event loop alive.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use super::object::{Flavour, NativeStack};
use super::{swoole, tasks};
use crate::exceptions::report_uncaught;
use crate::os::fork;
use crate::peers::EVENT;
use crate::runtime::coroutine;
use crate::runtime::scheduler::REPEAT;
use crate::zend::declare::STD_CLASS;
use crate::zend::{Callback, ObjectId, Outcome, Value, for_all, frames, request};

const INTERVAL: f64 = 0.04;

/// The stacks that watch on Swoole, with one timer for them all.
#[derive(Default)]
struct Watchers {
    has_timer: fork::Flag,
    due: RefCell<BTreeSet<ObjectId>>,
    /// Those that will be due again if the event loop goes on.
    resting: RefCell<BTreeSet<ObjectId>>,
    /// The callback that wakes those has run since the timer was set, and is still in place.
    is_called_each_turn: Cell<bool>,
}

/// Outside a coroutine there may never be a loop, as in the process that starts a server.
pub fn may_never_watch(stack: &NativeStack) -> Outcome<bool> {
    Ok(stack.flavour() == Flavour::Swoole && !stack.is_watching() && !coroutine::is_in_coroutine()?)
}

pub fn start_watch(stack: &NativeStack) -> Outcome {
    // A timer outside a coroutine would create an event loop, and `Co\run()` then refuses to.
    if request::is_tearing_down() || may_never_watch(stack)? || stack.is_watching() {
        return Ok(());
    }
    start_watch_in_loop(stack)
}

fn start_watch_in_loop(stack: &NativeStack) -> Outcome {
    let is_running = &stack.data().watch.is_running;
    is_running.set(true);
    let start = if stack.flavour() == Flavour::Swoole { watch_once_on_swoole } else { watch_on_scheduler };
    start(stack).inspect_err(|_| _ = is_running.set(false))
}

/// A Swoole timer is left to find that it has nothing to do.
pub fn stop_watch(stack: &NativeStack) -> Outcome {
    let watch = &stack.data().watch;
    let Some(timer) = watch.timer.take().filter(|_| stack.is_watching()) else {
        return Ok(());
    };
    watch.is_running.set(false);
    tasks::cancel(stack, timer)
}

fn watch_on_scheduler(stack: &NativeStack) -> Outcome {
    let tick = Callback::on(stack, |stack| {
        let owner = stack.owner().filter(|owner| owner.holds_places());
        report_uncaught(owner.map_or_else(|| stop_watch(stack), |owner| owner.yield_idle()))
    })?;
    let timer = stack.scheduler()?.call(&REPEAT, &[INTERVAL.into(), tick.not_in_child().into_closure()])?;
    let _inherited = stack.data().watch.timer.replace(Some(timer));
    Ok(())
}

/// Swoole cannot unreference a timer. So after each one the loop is left to decide whether it has work, and only its
/// next turn sets another. All stacks share the timer, because each would be work that keeps the others going.
fn watch_once_on_swoole(stack: &NativeStack) -> Outcome {
    let (watchers, can_remove) = (request::local::<Watchers>(), !swoole::is_open_swoole(stack));
    watchers.due.borrow_mut().insert(stack.id());
    if watchers.has_timer.set(true) {
        return Ok(());
    }
    // This may be another loop.
    watchers.is_called_each_turn.set(false);
    own_task(move || look_on_swoole(can_remove))
        .and_then(|tick| swoole::delay(stack, INTERVAL, tick.not_in_child()).map(drop))
        .inspect_err(|_| _ = watchers.has_timer.set(false))
}

fn look_on_swoole(can_remove: bool) -> Outcome {
    let watchers = request::local::<Watchers>();
    watchers.has_timer.set(false);
    let owners: Vec<_> = take_stacks(&watchers.due)
        .filter(|stack| stack.data().watch.is_running.set(false))
        .filter_map(|stack| Some((stack.id(), stack.owner().filter(|owner| owner.holds_places())?)))
        .collect();
    watchers.resting.borrow_mut().extend(owners.iter().map(|(id, _)| *id));
    // A timer also runs as it is thrown away along with its loop.
    let is_in_loop = coroutine::is_in_coroutine()? || !frames::began_in_destructor();
    // On OpenSwoole, replacing the callback is work, and would keep a worker going that cancels the timer in each turn.
    if !owners.is_empty() && is_in_loop && !watchers.is_called_each_turn.get() {
        before_each_turn(own_task(move || watch_again(can_remove))?.into())?;
    }
    for_all(owners, |(_, owner)| owner.yield_idle())
}

fn own_task(work: impl Fn() -> Outcome + 'static) -> Outcome<Callback> {
    Callback::new(&STD_CLASS.construct(&[])?, move |_, _| report_uncaught(work()))
}

/// A stack may be gone, and its id another's.
fn take_stacks(list: &RefCell<BTreeSet<ObjectId>>) -> impl Iterator<Item = NativeStack> + use<> {
    let stacks = list.take().into_iter().filter_map(|id| NativeStack::cast_owned(id.object()?));
    stacks.filter(|stack| stack.flavour() == Flavour::Swoole)
}

fn before_each_turn(callback: Value) -> Outcome {
    EVENT.call_named(c"cycle", &[callback, true.into()]).map(drop)
}

/// OpenSwoole would remove the application's callback for the end of each turn, and not this one.
fn watch_again(can_remove: bool) -> Outcome {
    if can_remove {
        before_each_turn(Value::NULL)?;
    }
    let resumed = resume_watches();
    request::local::<Watchers>().is_called_each_turn.set(!can_remove);
    resumed
}

/// Those that rest when an event loop ends are not told of the next.
pub fn resume_watches() -> Outcome {
    let resume = |stack: NativeStack| if stack.is_watching() { Ok(()) } else { start_watch_in_loop(&stack) };
    for_all(take_stacks(&request::local::<Watchers>().resting), resume)
}
