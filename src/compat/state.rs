//! What is noted about a pool with a custom stack, and about a borrower that passes through overrides.

use std::cell::Cell;

use crate::engine::Slots;
use crate::os::fork;
use crate::pool::borrower::{Borrower, Patience};
use crate::pool::hooks::store;
use crate::pool::object::Pool;
use crate::runtime::task::Tasks;
use crate::stack::whole_seconds;

#[derive(Default)]
pub struct Counts {
    /// Callers that are inside a custom stack's `pop()`, and so may be waiting there.
    pub poppers: fork::Local<i64>,
    /// Those of them that only collect the connection which was built for them.
    pub collecting: fork::Local<i64>,
    /// Callers that are inside an override of the pool's `pop()`, which may go straight to the stack.
    pub possible_poppers: fork::Local<i64>,
    /// Calls of a custom `push()` that are under way.
    pub pushing: fork::Local<i64>,
    /// What a custom stack holds that cannot be lent: dropped connections, and placeholders.
    pub stale: Cell<i64>,
    /// Calls of a custom `pop()` that have ended. After a throw, the stack may hold more or less than is counted.
    pub pops: Cell<u64>,
    /// Tasks that will sweep the stack when they have finished dropping.
    pub sweepers: Tasks,
}

pub fn counts(pool: &Pool) -> &Counts {
    pool.notes().get_or_init(|| Box::<Counts>::default()).downcast_ref().expect("only this file sets it")
}

/// What the stock steps of one borrow must tell each other past the overrides in between.
#[derive(Default)]
pub struct Progress {
    /// It has come to the fourth step, so `pop()` is to wait.
    pub is_at_last_step: bool,
    /// A subclass has called `pop()` by itself, which builds nothing until it has waited.
    pub wants_idle_only: bool,
    /// It builds from inside the stack's `pop()`, which returns the new connection itself.
    pub is_inside_stack: bool,
    pub popping: Popping,
    /// What the pool has counted it as. A forked child has not counted it at all.
    counted_as: fork::Local<Popping>,
    /// Connections that came out of the stack and could not be taken.
    pub skipped: u16,
    /// The whole seconds that an overridden `pop()` was given, and what they stand for.
    passed: Option<(Option<i64>, Patience)>,
}

/// Whether a borrower is inside userland code that may wait for a push.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Popping {
    #[default]
    No,
    Possibly,
    Yes,
}

pub fn progress(borrower: &mut Borrower) -> &mut Progress {
    borrower.notes.get_or_insert_with(|| Box::<Progress>::default()).downcast_mut().expect("only this file sets it")
}

/// The whole seconds to give a userland `pop()`.
pub fn pass_seconds(borrower: &mut Borrower, patience: Patience) -> Option<i64> {
    progress(borrower).passed.insert((whole_seconds(patience.timeout()), patience)).0
}

pub fn has_passed_seconds(borrower: &mut Borrower) -> bool {
    progress(borrower).passed.is_some()
}

/// If userland passes the same seconds on, they still stand for the exact deadline.
pub fn patience_behind(borrower: &mut Borrower, seconds: Option<i64>) -> Patience {
    match progress(borrower).passed.take() {
        Some((passed, patience)) if passed == seconds => patience,
        _ => Patience::from_now(seconds.map(|seconds| seconds as f64)),
    }
}

pub fn forget_stale(pool: &Pool) {
    counts(pool).stale.update(|stale| (stale - 1).max(0));
}

pub fn poppers(pool: &Pool) -> i64 {
    counts(pool).poppers.get()
}

pub fn may_have_poppers(pool: &Pool) -> bool {
    poppers(pool) + counts(pool).possible_poppers.get() > 0
}

pub fn count_as(pool: &Pool, borrower: &mut Borrower, popping: Popping) {
    progress(borrower).popping = popping;
    let (was, compat) = (progress(borrower).counted_as.replace(popping), counts(pool));
    for (kind, count) in [(Popping::Yes, &compat.poppers), (Popping::Possibly, &compat.possible_poppers)] {
        count.update(|count| count + i64::from(popping == kind) - i64::from(was == kind));
    }
}

/// Changes whenever the pool puts anything into the stack, or takes it out.
pub fn stack_version(pool: &Pool) -> (u64, i64, u64) {
    (pool.slots(Slots::version), store().stale(pool), counts(pool).pops.get())
}
