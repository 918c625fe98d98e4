//! The callers that wait outside the stack's queue, and the tasks whose waits could be a deadlock.

use crate::pool::books::Details;
use std::cell::RefCell;

use crate::engine::{Key, Ledger, Nanos, Phase};
use crate::runtime::task::Tasks;
use crate::zend::frames::{TaskId, current_task};

#[derive(Default)]
pub struct Waiters {
    /// When each caller began to wait that sleeps because it cannot use the queue.
    sleepers: RefCell<Vec<Nanos>>,
    /// Callers of `shutdown()`, by their keys in the wait queue.
    draining: RefCell<Vec<Key>>,
    /// The task of each `withConnection()` callback that is running.
    callbacks: Tasks,
    /// Those of them that wait for another connection.
    waiting_callbacks: Tasks,
}

impl Waiters {
    pub fn add_sleeper(&self, arrival: Nanos) {
        self.sleepers.borrow_mut().push(arrival);
    }

    pub fn remove_sleeper(&self, arrival: Nanos) {
        let mut sleepers = self.sleepers.borrow_mut();
        sleepers.iter().rposition(|other| *other == arrival).map(|index| sleepers.swap_remove(index));
    }

    pub fn sleepers(&self) -> i64 {
        self.sleepers.borrow().len() as i64
    }

    pub(super) fn first_sleeper(&self) -> Option<Nanos> {
        self.sleepers.borrow().iter().copied().min()
    }

    pub fn forget_sleepers(&self) {
        self.sleepers.take();
    }

    pub fn add_draining(&self, waiter: Key) {
        self.draining.borrow_mut().push(waiter);
    }

    pub fn take_draining(&self) -> Vec<Key> {
        self.draining.take()
    }

    pub fn as_callback<T>(&self, callback: impl FnOnce(TaskId) -> T) -> T {
        self.callbacks.during(callback)
    }

    pub fn is_in_callback(&self) -> bool {
        self.callbacks.has_current()
    }

    pub fn as_waiting_callback<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.waiting_callbacks.during(|_| wait())
    }

    /// Whether every connection is with a callback that waits for another, this task's included. The first slot
    /// that can still come free ends the search, and that is nearly always the first.
    pub fn is_deadlocked(&self, ledger: &Ledger<Details>) -> bool {
        let (task, mut is_own) = (current_task(), false);
        let is_stuck = ledger.slots().iter().all(|(_, slot)| match (slot.phase, slot.details.callback) {
            (Phase::Lent, Some(callback)) => {
                is_own |= callback == task;
                self.waiting_callbacks.contains(callback)
            }
            (phase, _) => matches!(phase, Phase::Leaked | Phase::Lost),
        });
        is_stuck && is_own && ledger.permits().count() == 0
    }
}
