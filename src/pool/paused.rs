//! Userland code that the pool calls may call the pool in turn, and is then the same caller. So its borrower is
//! paused here meanwhile.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::borrower::Borrower;
use crate::engine::{NEVER, Nanos};
use crate::zend::frames::{TaskId, current_task};

/// What a call from that userland code is to the paused borrower.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reentry {
    /// The code overrides `getConnection()`, and the parent's method goes on with this borrower.
    Borrow,
    /// The code overrides one step, and the stock steps go on with this borrower.
    Step,
    /// The code is something else, such as the logger, and any borrow is a new one.
    Unrelated,
}

#[derive(Default)]
pub struct Paused {
    borrowers: RefCell<BTreeMap<TaskId, (Borrower, Reentry)>>,
    is_any: Cell<bool>,
}

impl Paused {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        !self.is_any.get()
    }

    /// Returns the one that this task had paused before.
    pub fn pause(&self, paused: (Borrower, Reentry)) -> Option<(Borrower, Reentry)> {
        self.is_any.set(true);
        self.borrowers.borrow_mut().insert(current_task(), paused)
    }

    pub fn unpause(&self, is_wanted: impl FnOnce(&Borrower, Reentry) -> bool) -> Option<(Borrower, Reentry)> {
        let (task, mut all) = (self.is_any.get().then(current_task)?, self.borrowers.borrow_mut());
        let (borrower, reentry) = all.get(&task)?;
        let unpaused = if is_wanted(borrower, *reentry) { all.remove(&task) } else { None };
        self.is_any.set(!all.is_empty());
        unpaused
    }

    pub fn during<T>(&self, borrower: &mut Borrower, reentry: Reentry, call: impl FnOnce() -> T) -> T {
        let outer = self.pause((std::mem::take(borrower), reentry));
        let outcome = call();
        let ours = outer.map_or_else(|| self.unpause(|_, _| true), |outer| self.pause(outer));
        *borrower = ours.map(|(borrower, _)| borrower).unwrap_or_default();
        outcome
    }

    /// Runs a step for one that has been unpaused, and pauses it again.
    pub fn resume<T>(&self, mut paused: (Borrower, Reentry), step: impl FnOnce(&mut Borrower) -> T) -> T {
        let was_in_override = std::mem::replace(&mut paused.0.is_in_override, true);
        let outcome = step(&mut paused.0);
        paused.0.is_in_override = was_in_override;
        let _none = self.pause(paused);
        outcome
    }

    /// When the borrow or the shutdown ends that this task is in the middle of.
    pub fn deadline_of_task(&self) -> Nanos {
        let all = self.borrowers.borrow();
        let own = self.is_any.get().then(current_task).and_then(|task| all.get(&task));
        own.and_then(|(borrower, _)| borrower.patience).map_or(NEVER, |patience| patience.deadline)
    }
}
