//! All that exists only because users override the pool, write their own stacks and change `$totalCount`.

mod custom_stack;
mod custom_wait;
mod overrides;
mod placeholder;
mod reentry;
mod strays;
mod sweep;
mod through_stack;
mod total_count;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

pub use custom_wait::HOOKS;
pub use placeholder::PLACEHOLDER;
pub use strays::Ownership;

use super::borrower::Patience;
use crate::zend::frames::TaskId;

#[derive(Default)]
pub struct State {
    /// Borrowers that are passing through userland code, by the task that runs it.
    parked: RefCell<BTreeMap<TaskId, reentry::Parked>>,
    is_any_parked: Cell<bool>,
    /// Callers that are inside a custom stack's `pop()`, and so may be waiting there.
    poppers: Cell<i64>,
    /// Those of them that only fetch the connection which was built for them.
    fetchers: Cell<i64>,
    /// Callers that are inside an override of the pool's `pop()`, which may go straight to the stack.
    possible_poppers: Cell<i64>,
    /// What a custom stack holds that cannot be lent: dropped connections, and placeholders.
    stale: Cell<i64>,
    /// Calls of a custom `pop()` that have ended. After a throw, the stack may hold more or less than is counted.
    pops: Cell<u64>,
    /// Tasks that will sweep the stack when they have finished dropping.
    sweepers: RefCell<Vec<TaskId>>,
}

impl State {
    #[inline(always)]
    pub fn is_unused(&self) -> bool {
        !self.is_any_parked.get()
    }

    pub fn forget_poppers(&self) {
        self.poppers.set(0);
        self.fetchers.set(0);
        self.possible_poppers.set(0);
    }
}

/// What the stock steps of one borrow must tell each other past the overrides in between.
#[derive(Default)]
pub struct Progress {
    pub is_in_override: bool,
    /// It only empties the stack, so it neither waits nor builds, and has nothing to settle.
    is_housekeeper: bool,
    /// A connection was built for it since it was last in `pop()`.
    pub has_built: bool,
    /// It has come to the fourth step, so `pop()` is to wait.
    is_at_last_step: bool,
    /// A subclass has called `pop()` by itself, which builds nothing until it has waited.
    wants_idle_only: bool,
    /// It builds from inside the stack's `pop()`, which returns the new connection itself.
    is_inside_stack: bool,
    /// The whole seconds that an overridden `pop()` was given, and what they stand for.
    passed: Option<(Option<i64>, Patience)>,
    popping: custom_stack::Popping,
    /// Connections that came out of the stack and could not be taken.
    skipped: u16,
}
