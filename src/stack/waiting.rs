//! The one way to wait. Swoole and a Fiber scheduler only suspend the queue's tasks and resume them.

use std::sync::OnceLock;

use super::fiber::{CURRENT_TASK, SUSPEND};
use super::{Flavour, NativeStack};
use crate::connection::Connection;
use crate::engine::{Key, NEVER, Nanos, Refusal, Verdict, Want, deadline_after, seconds_between};
use crate::exceptions::{refuse, report_uncaught};
use crate::os::{clock, fork};
use crate::runtime::coroutine;
use crate::zend::declare::FIBER;
use crate::zend::{Callback, Object, ObjectId, Outcome, Value, finally, frames, request};

/// What a pool does for the stack that it uses.
pub trait Owner: Sync {
    /// Whether this object is a pool that still has that stack.
    fn owns(&self, pool: &Object, stack: &NativeStack) -> bool;

    /// Wakes the waiters that can be served.
    fn serve(&self, pool: &Object) -> Outcome;

    /// Stands in for a `pop()` that has to wait, so that a free slot ends it as a push does.
    fn pop(&self, pool: &Object, timeout: Option<f64>) -> Outcome<Connection>;

    /// Whether it has anything that another worker could be waiting for.
    fn holds_places(&self, pool: &Object) -> bool;

    fn yield_idle(&self, pool: &Object) -> Outcome;
}

static OWNER: OnceLock<&dyn Owner> = OnceLock::new();

pub fn install_owner(owner: &'static dyn Owner) {
    OWNER.get_or_init(|| owner);
}

impl NativeStack {
    pub fn can_wait(&self) -> bool {
        matches!(self.flavour(), Flavour::Swoole | Flavour::Fiber)
    }

    pub fn waiting(&self) -> i64 {
        self.data().queue.borrow().waiting()
    }

    /// Waiters that have been woken to go on, and have not run yet.
    pub fn granted(&self) -> i64 {
        self.data().queue.borrow().granted()
    }

    #[inline(always)]
    pub fn is_stock_queue(&self) -> bool {
        matches!(self.data().stock_flavour.get(), Some(Flavour::Swoole | Flavour::Fiber))
    }

    /// For a stock stack: whether all its connections are promised to waiters.
    #[inline(always)]
    pub fn is_exhausted(&self) -> bool {
        self.line_len() == self.granted()
    }

    pub fn belong_to(&self, pool: ObjectId) {
        self.data().owner.set(pool);
    }

    pub(super) fn owner(&self) -> Option<(Object, &'static dyn Owner)> {
        let (pool, owner) = (self.data().owner.get().object()?, *OWNER.get()?);
        owner.owns(&pool, self).then_some((pool, owner))
    }

    /// What will wake the caller, or `None` outside a coroutine. This runs PHP code.
    pub fn current_task(&self) -> Outcome<Option<Value>> {
        match self.flavour() {
            Flavour::Swoole => coroutine::current_coroutine(),
            _ => Ok(Some(self.scheduler()?.call_for_object(&CURRENT_TASK, &[])?.into())),
        }
    }

    pub fn can_suspend_here(&self) -> bool {
        self.flavour() == Flavour::Swoole || frames::can_switch_fibers()
    }

    pub fn can_wait_here(&self) -> Outcome<bool> {
        if self.flavour() == Flavour::Swoole { coroutine::is_in_coroutine() } else { Ok(frames::can_switch_fibers()) }
    }

    /// Whether the caller is a coroutine or a Fiber.
    pub fn is_in_task(&self) -> Outcome<bool> {
        if self.flavour() == Flavour::Swoole {
            coroutine::is_in_coroutine()
        } else {
            Ok(!FIBER.call_named(c"getcurrent", &[])?.is_null())
        }
    }

    /// Looks at the waiters once the caller has yielded.
    pub fn serve_after_yield(&self) -> Outcome {
        let serve = self.callback(|stack| stack.serve().or_else(report_uncaught))?;
        match self.flavour() {
            Flavour::Swoole => self.defer(serve),
            _ => self.delay_on_scheduler(0.0, serve).map(drop),
        }
    }

    /// Starts a task, now or when the caller yields. False if there is none to be had.
    pub fn spawn(&self, task: Callback) -> Outcome<bool> {
        match self.flavour() {
            Flavour::Swoole => coroutine::spawn(task),
            // Revolt takes any Fiber. One that never suspends then costs no turn of a loop that may not be running.
            _ if self.keeps_real_time() => FIBER.construct(&[task.into()])?.call_named(c"start", &[]).map(|_| true),
            _ => self.delay_on_scheduler(0.0, task).map(|_| true),
        }
    }

    /// The same for a `FiberStack`, even where PHP allows no Fiber to start.
    pub fn spawn_when_possible(&self, task: Callback) -> Outcome {
        if frames::can_switch_fibers() {
            self.spawn(task).map(drop)
        } else {
            self.delay_on_scheduler(0.0, task).map(drop)
        }
    }

    /// When the first in line began to wait.
    pub fn first_arrival(&self) -> Option<Nanos> {
        self.data().queue.borrow().first().map(|(arrival, _)| arrival)
    }

    /// Joins the queue, runs `joined`, and suspends until there is a verdict. A grant lapses when this
    /// returns: use it at once, or pass it on. A throw can also leave a grant to pass on.
    pub fn wait(
        &self,
        task: &Value,
        want: Want,
        deadline: Nanos,
        joined: impl FnOnce(Key) -> Outcome,
    ) -> Outcome<Verdict> {
        self.forget_inherited_waiters();
        let queue = &self.data().queue;
        let has_own_timer = deadline != NEVER && !self.keeps_real_time();
        let waiter = queue.borrow_mut().join(task.clone(), want, if has_own_timer { NEVER } else { deadline });
        let mut timer = None;
        let parked = joined(waiter).and_then(|()| {
            if has_own_timer {
                let time_out = self.callback(move |stack| stack.wake(waiter, Verdict::TimedOut))?;
                timer = Some(self.delay_on_scheduler(seconds_between(clock::monotonic(), deadline), time_out)?);
            }
            self.set_alarm()?;
            self.park(task, waiter)
        });
        queue.borrow_mut().unpark(waiter);
        let parked = finally(parked, || timer.map_or(Ok(()), |timer| self.cancel_on_scheduler(timer)));
        let parked = finally(parked, || self.set_alarm());
        let left = queue.borrow_mut().leave(waiter);
        let is_undisturbed = parked?;
        Ok(left.filter(|_| is_undisturbed).map_or(Verdict::Cancelled, |(verdict, _)| verdict))
    }

    /// False if the task was cancelled.
    fn park(&self, task: &Value, waiter: Key) -> Outcome<bool> {
        let scheduler = (self.flavour() == Flavour::Fiber).then(|| self.scheduler()).transpose()?;
        if !self.data().queue.borrow_mut().park(waiter) {
            return Ok(true);
        }
        match scheduler {
            Some(scheduler) => scheduler.run(&SUSPEND, std::slice::from_ref(task)).map(|()| true),
            None => coroutine::suspend(),
        }
    }

    pub(super) fn parked_task(&self, waiter: Key) -> Option<Value> {
        self.data().queue.borrow().parked_task(waiter).cloned()
    }

    /// Gives a waiter its verdict, unless it has one. It runs after the caller yields.
    pub fn wake(&self, waiter: Key, verdict: Verdict) -> Outcome {
        self.forget_inherited_waiters();
        if !self.data().queue.borrow_mut().decide(waiter, verdict) || request::is_tearing_down() {
            return Ok(());
        }
        match self.flavour() {
            Flavour::Swoole => self.resume_coroutine(waiter),
            _ => self.resume_fiber(waiter),
        }
    }

    /// False if nobody waits.
    pub fn grant_first(&self) -> Outcome<bool> {
        let first = self.data().queue.borrow().first();
        first.map_or(Ok(false), |(_, waiter)| self.wake(waiter, Verdict::Granted).map(|()| true))
    }

    /// As [`Self::grant_first`], but on Swoole the waiter may run before this returns.
    pub fn hand_over(&self) -> Outcome {
        let first = self.data().queue.borrow().first();
        match first.filter(|_| self.flavour() == Flavour::Swoole && self.may_resume_at_once()) {
            Some((_, waiter)) if self.data().queue.borrow_mut().decide(waiter, Verdict::Granted) => {
                self.resume_at_once(waiter)
            }
            Some(_) => Ok(()),
            None => self.grant_first().map(drop),
        }
    }

    /// A forked child must not wake its parent's tasks.
    pub fn forget_inherited_waiters(&self) {
        if self.data().fork.replace(fork::count()) == fork::count() {
            return;
        }
        let _tasks = self.data().queue.borrow_mut().forget_all();
        self.data().swoole.forget_waiters();
        self.data().alarm.forget();
    }

    /// A callback that keeps the stack alive.
    pub(super) fn callback(&self, action: impl Fn(&Self) -> Outcome + 'static) -> Outcome<Callback> {
        Callback::new(self, move |stack, _| stack.as_native().map_or(Ok(()), &action))
    }

    pub(super) fn serve(&self) -> Outcome {
        if self.waiting() == 0 {
            return Ok(());
        }
        if let Some((pool, owner)) = self.owner() {
            return owner.serve(&pool);
        }
        while self.len()? > self.granted() && self.grant_first()? {}
        Ok(())
    }

    /// For userland's own call of `pop()`.
    pub(super) fn wait_for_push(&self, timeout: Option<f64>) -> Outcome<Connection> {
        if let Some((pool, owner)) = self.owner() {
            return owner.pop(&pool, timeout);
        }
        let arrival = clock::monotonic();
        let deadline = deadline_after(timeout.unwrap_or_default(), || arrival);
        let task = self.current_task()?.ok_or_else(|| refuse(Refusal::OutsideCoroutine))?;
        loop {
            let waited = self.wait(&task, Want::Permit { arrival }, deadline, |_| self.serve());
            let popped = waited.and_then(|verdict| match verdict {
                Verdict::Granted => self.try_pop(),
                Verdict::TimedOut => Err(refuse(Refusal::TimedOut)),
                Verdict::Cancelled => Err(refuse(Refusal::Cancelled)),
            });
            if let Some(connection) = popped.or_else(|thrown| finally(Err(thrown), || self.serve()))? {
                return Ok(connection);
            }
        }
    }
}
