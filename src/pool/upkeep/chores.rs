//! Which housekeeping is under way, and which the next borrow has to do first.

use std::cell::{Cell, RefCell};

use crate::engine::{NEVER, Nanos, SECOND};
use crate::os::fork;
use crate::runtime::task::Tasks;
use crate::zend::{Object, Outcome, finally, traces};

#[derive(Default)]
pub struct Chores {
    /// From then on a borrow takes the general path.
    due: Cell<Nanos>,
    /// `Some` for a pool that `pool()` made: when a borrow next looks for expired connections.
    next_expiry_check: Cell<Option<Nanos>>,
    /// Callbacks that end the loans of leases whose destructors could not.
    destroyed_leases: RefCell<Vec<Object>>,
    /// How to keep the driver from blocking other coroutines, and whether the logger has heard that.
    missing_hook: Cell<Option<(&'static str, bool)>>,
    /// A release has left the answer to a reset for the next borrower.
    has_left_reset: Cell<bool>,
    is_filling: fork::Flag,
    /// A custom stack may start a second timer if it is asked again.
    has_timer_from_failed_init: fork::Flag,
    /// The tasks that are inside `maintain()`.
    maintainers: Tasks,
}

traces!(Chores { destroyed_leases });

impl Chores {
    #[inline(always)]
    pub fn due(&self) -> Nanos {
        self.due.get()
    }

    pub fn make_due(&self) {
        self.due.set(0);
    }

    pub fn finish(&self) {
        self.due.set(self.next_expiry_check.get().unwrap_or(NEVER));
    }

    pub fn start_expiry_checks(&self) {
        self.next_expiry_check.set(Some(0));
        self.make_due();
    }

    /// Whether `pool()` made the pool. Only such a pool has expiry checks.
    pub fn is_ready_made(&self) -> bool {
        self.next_expiry_check.get().is_some()
    }

    /// True once a second.
    pub(super) fn begin_expiry_check(&self, now: Nanos) -> bool {
        let is_due = self.next_expiry_check.get().is_some_and(|due| now >= due);
        self.next_expiry_check.update(|next| if is_due { Some(now + SECOND) } else { next });
        is_due
    }

    pub fn note_missing_hook(&self, cure: &'static str) {
        self.missing_hook.update(|known| known.or(Some((cure, false))));
    }

    /// Only once.
    pub fn take_warning_of_hook(&self) -> Option<String> {
        let (cure, _) = self.missing_hook.get().filter(|(_, is_told)| !is_told)?;
        self.missing_hook.set(Some((cure, true)));
        Some(format!(
            "This pool's driver is not hooked, so each of its queries blocks every coroutine of the worker. {cure}"
        ))
    }

    pub fn note_left_reset(&self) {
        self.has_left_reset.set(true);
    }

    pub fn has_left_reset(&self) -> bool {
        self.has_left_reset.get()
    }

    pub fn add_destroyed_lease(&self, end: Object) {
        self.destroyed_leases.borrow_mut().push(end);
        self.make_due();
    }

    pub(super) fn take_destroyed_lease(&self) -> Option<Object> {
        self.destroyed_leases.borrow_mut().pop()
    }

    /// The two steps of `init()`. False if `fill` was cut short, or if another call is filling the pool.
    pub(super) fn fill_and_start_timer(
        &self,
        fill: impl FnOnce() -> Outcome<bool>,
        start: impl FnOnce() -> Outcome,
    ) -> Outcome<bool> {
        if self.is_filling.set(true) {
            return Ok(false);
        }
        // The timer is what fills a pool whose server was down at first.
        let has_timer = &self.has_timer_from_failed_init;
        let is_done =
            finally(fill(), || if has_timer.get() { Ok(()) } else { start().map(|()| _ = has_timer.set(true)) });
        self.is_filling.set(false);
        if let Ok(true) = is_done {
            has_timer.set(false);
        }
        is_done
    }

    /// Does nothing if this task is maintaining the pool already.
    pub(super) fn as_maintainer(&self, work: impl FnOnce() -> Outcome) -> Outcome {
        if self.maintainers.has_current() { Ok(()) } else { self.maintainers.during(|_| work()) }
    }
}
