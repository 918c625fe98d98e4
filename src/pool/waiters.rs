//! The callers that wait outside the stack's queue, and the tasks whose waits could be a deadlock.

use std::cell::RefCell;

use super::details::Details;
use crate::engine::{Key, Ledger, Nanos, Phase};
use crate::zend::frames::{TaskId, current_task};

#[derive(Default)]
pub struct Waiters {
    /// When each caller began to wait that sleeps because it cannot use the queue.
    sleepers: RefCell<Vec<Nanos>>,
    /// Callers of `shutdown()`, by their keys in the wait queue.
    draining: RefCell<Vec<Key>>,
    /// The task of each `withConnection()` callback that is running.
    callbacks: RefCell<Vec<TaskId>>,
    /// Those of them that wait for another connection.
    waiting_callbacks: RefCell<Vec<TaskId>>,
}

fn remove<T: PartialEq>(list: &RefCell<Vec<T>>, item: T) {
    let mut list = list.borrow_mut();
    list.iter().rposition(|other| *other == item).map(|index| list.swap_remove(index));
}

fn while_listed<T>(list: &RefCell<Vec<TaskId>>, task: TaskId, work: impl FnOnce() -> T) -> T {
    list.borrow_mut().push(task);
    let result = work();
    remove(list, task);
    result
}

impl Waiters {
    pub fn add_sleeper(&self, arrival: Nanos) {
        self.sleepers.borrow_mut().push(arrival);
    }

    pub fn remove_sleeper(&self, arrival: Nanos) {
        remove(&self.sleepers, arrival);
    }

    pub fn sleepers(&self) -> i64 {
        self.sleepers.borrow().len() as i64
    }

    pub fn first_sleeper(&self) -> Option<Nanos> {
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

    pub fn as_callback<T>(&self, task: TaskId, callback: impl FnOnce() -> T) -> T {
        while_listed(&self.callbacks, task, callback)
    }

    pub fn is_in_callback(&self) -> bool {
        let callbacks = self.callbacks.borrow();
        !callbacks.is_empty() && callbacks.contains(&current_task())
    }

    pub fn as_waiting_callback<T>(&self, wait: impl FnOnce() -> T) -> T {
        while_listed(&self.waiting_callbacks, current_task(), wait)
    }

    /// Whether every connection is with a callback that waits for another, this task's included. The first slot
    /// that can still come free ends the search, and that is nearly always the first.
    pub fn is_deadlocked(&self, ledger: &Ledger<Details>) -> bool {
        let (waiting, task, mut is_own) = (self.waiting_callbacks.borrow(), current_task(), false);
        let is_stuck = ledger.slots().iter().all(|(_, slot)| match (slot.phase, slot.details.callback) {
            (Phase::Lent, Some(callback)) => {
                is_own |= callback == task;
                waiting.contains(&callback)
            }
            (phase, _) => matches!(phase, Phase::Leaked | Phase::Lost),
        });
        is_stuck && is_own && ledger.permits().count() == 0
    }
}
