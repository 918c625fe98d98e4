//! Borrows from inside `withConnection()` that no release could serve.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use super::Pool;
use super::borrower::Borrower;
use crate::classes::stack::{NativeStack, Stack};
use crate::engine::{Demand, Key, Obstacle, Phase, Refusal};
use crate::zend::Outcome;
use crate::zend::frames::{TaskId, current_task};

#[derive(Default)]
pub struct State {
    /// The callbacks that are running, in all tasks.
    callbacks: Cell<u32>,
    /// Tasks that wait, and may be inside a callback.
    waiting: RefCell<BTreeSet<TaskId>>,
}

impl Pool {
    /// Runs the callback that has this slot's connection.
    pub(super) fn as_holder<T>(&self, key: Key, callback: impl FnOnce() -> T) -> T {
        let callbacks = &self.data().nesting.callbacks;
        self.details(key, |details| details.holder = Some(current_task()));
        callbacks.update(|count| count + 1);
        let result = callback();
        callbacks.update(|count| count - 1);
        result
    }

    /// Runs a wait in the queue, unless it is the one that would complete a deadlock.
    pub(super) fn unless_nested<T>(
        &self,
        borrower: &mut Borrower,
        queue: &NativeStack,
        wait: impl FnOnce(&mut Borrower) -> Outcome<T>,
    ) -> Outcome<T> {
        let is_full = borrower.obstacle == Obstacle::Full;
        self.unless_deadlocked(borrower, || is_full && queue.granted() == 0, wait)
    }

    /// The same for a wait inside userland's `pop()`. A stock stack that cannot wait has its own refusal.
    pub(super) fn unless_nested_in_stack<T>(
        &self,
        borrower: &mut Borrower,
        (stack, demand): (&Stack, &Demand),
        wait: impl FnOnce(&mut Borrower) -> Outcome<T>,
    ) -> Outcome<T> {
        if stack.native().is_some_and(|native| !native.can_wait()) {
            return wait(borrower);
        }
        self.unless_deadlocked(borrower, || self.ledger(|ledger| ledger.unclaimed_room(demand)) <= 0, wait)
    }

    fn unless_deadlocked<T>(
        &self,
        borrower: &mut Borrower,
        has_no_room: impl FnOnce() -> bool,
        wait: impl FnOnce(&mut Borrower) -> Outcome<T>,
    ) -> Outcome<T> {
        let nesting = &self.data().nesting;
        if nesting.callbacks.get() == 0 {
            return wait(borrower);
        }
        let task = current_task();
        nesting.waiting.borrow_mut().insert(task);
        let is_stuck = has_no_room() && self.is_deadlocked(task);
        let outcome = if is_stuck { Err(self.refuse(borrower, Refusal::Nested)) } else { wait(borrower) };
        nesting.waiting.borrow_mut().remove(&task);
        outcome
    }

    /// The first slot that can still come free ends the search, and that is nearly always the first.
    fn is_deadlocked(&self, task: TaskId) -> bool {
        let waiting = self.data().nesting.waiting.borrow();
        let mut is_own = false;
        self.ledger(|ledger| {
            let is_stuck = ledger.slots().all(|(_, slot)| match (slot.phase(), slot.details.holder) {
                (Phase::Lent, Some(holder)) => {
                    is_own |= holder == task;
                    waiting.contains(&holder)
                }
                (phase, _) => matches!(phase, Phase::Leaked | Phase::Lost),
            });
            is_stuck && is_own && ledger.permits() == 0
        })
    }
}
