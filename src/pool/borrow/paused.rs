//! Userland code that the pool calls may call the pool in turn, and is then the same caller. So its borrow is
//! paused here meanwhile.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::Patience;
use super::state::State;
use crate::engine::{NEVER, Nanos};
use crate::zend::frames::{TaskId, current_task};

/// What a call from that userland code is to the paused borrow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reentry {
    /// The code overrides `getConnection()`, and the parent's method goes on with this borrow.
    Borrow,
    /// The code overrides one step, and the stock steps go on with this borrow.
    Step,
    /// The code is something else, such as the logger, and any borrow is a new one.
    Unrelated,
}

#[derive(Default)]
pub struct Paused {
    borrows: RefCell<BTreeMap<TaskId, (State, Reentry)>>,
    is_any: Cell<bool>,
}

impl Paused {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        !self.is_any.get()
    }

    /// Returns the one that this task had paused before.
    pub(super) fn pause(&self, paused: (State, Reentry)) -> Option<(State, Reentry)> {
        self.is_any.set(true);
        self.borrows.borrow_mut().insert(current_task(), paused)
    }

    pub(super) fn unpause(&self, is_wanted: impl FnOnce(&State, Reentry) -> bool) -> Option<(State, Reentry)> {
        let (task, mut all) = (self.is_any.get().then(current_task)?, self.borrows.borrow_mut());
        let (state, reentry) = all.get(&task)?;
        let unpaused = if is_wanted(state, *reentry) { all.remove(&task) } else { None };
        self.is_any.set(!all.is_empty());
        unpaused
    }

    pub(super) fn during<T>(&self, state: &mut State, reentry: Reentry, call: impl FnOnce() -> T) -> T {
        let outer = self.pause((std::mem::take(state), reentry));
        let outcome = call();
        let ours = outer.map_or_else(|| self.unpause(|_, _| true), |outer| self.pause(outer));
        *state = ours.map(|(state, _)| state).unwrap_or_default();
        outcome
    }

    /// For work that is no borrow. The driver calls that this task makes meanwhile end with that patience.
    pub fn within<T>(&self, patience: Option<Patience>, call: impl FnOnce() -> T) -> T {
        self.during(&mut State { patience, ..State::default() }, Reentry::Unrelated, call)
    }

    /// When the borrow or the shutdown ends that this task is in the middle of.
    pub fn deadline_of_task(&self) -> Nanos {
        let all = self.borrows.borrow();
        let own = self.is_any.get().then(current_task).and_then(|task| all.get(&task));
        own.and_then(|(state, _)| state.patience).map_or(NEVER, |patience| patience.deadline)
    }
}
