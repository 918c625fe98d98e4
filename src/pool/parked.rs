//! Userland code that the pool calls may call the pool in turn, and is then the same caller. So its borrower is
//! parked here meanwhile.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::borrower::Borrower;
use crate::engine::{NEVER, Nanos};
use crate::zend::frames::{TaskId, current_task};

/// What a call from that userland code is to the parked borrower.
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
pub struct Parked {
    borrowers: RefCell<BTreeMap<TaskId, (Borrower, Reentry)>>,
    is_any: Cell<bool>,
}

impl Parked {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        !self.is_any.get()
    }

    /// Returns the one that this task had parked before.
    pub fn park(&self, parked: (Borrower, Reentry)) -> Option<(Borrower, Reentry)> {
        self.is_any.set(true);
        self.borrowers.borrow_mut().insert(current_task(), parked)
    }

    pub fn unpark(&self, is_wanted: impl FnOnce(&Borrower, Reentry) -> bool) -> Option<(Borrower, Reentry)> {
        let (task, mut all) = (self.is_any.get().then(current_task)?, self.borrowers.borrow_mut());
        let (borrower, reentry) = all.get(&task)?;
        let unparked = if is_wanted(borrower, *reentry) { all.remove(&task) } else { None };
        self.is_any.set(!all.is_empty());
        unparked
    }

    pub fn during<T>(&self, borrower: &mut Borrower, reentry: Reentry, call: impl FnOnce() -> T) -> T {
        let outer = self.park((std::mem::take(borrower), reentry));
        let outcome = call();
        let ours = outer.map_or_else(|| self.unpark(|_, _| true), |outer| self.park(outer));
        *borrower = ours.map(|(borrower, _)| borrower).unwrap_or_default();
        outcome
    }

    /// Runs a step for one that has been unparked, and parks it again.
    pub fn resume<T>(&self, mut parked: (Borrower, Reentry), step: impl FnOnce(&mut Borrower) -> T) -> T {
        let was_in_override = std::mem::replace(&mut parked.0.is_in_override, true);
        let outcome = step(&mut parked.0);
        parked.0.is_in_override = was_in_override;
        let _none = self.park(parked);
        outcome
    }

    /// When the borrow or the shutdown ends that this task is in the middle of.
    pub fn deadline_of_task(&self) -> Nanos {
        let all = self.borrowers.borrow();
        let own = self.is_any.get().then(current_task).and_then(|task| all.get(&task));
        own.and_then(|(borrower, _)| borrower.patience).map_or(NEVER, |patience| patience.deadline)
    }
}
