//! The parts of a borrow in which a subclass or a custom stack may have a hand. Stock pools pass through here too.

mod custom_wait;
mod overrides;
mod popping;
mod protected;

use super::{Borrow, Patience};
use crate::os::fork;
use crate::pool::store::Popping;
use crate::stack::whole_seconds;

/// What the stock steps of one borrow must tell each other past the overrides in between.
#[derive(Default)]
pub(super) struct Progress {
    /// It has come to the fourth step, so `pop()` is to wait.
    is_at_last_step: bool,
    /// A subclass has called `pop()` by itself, which builds nothing until it has waited.
    wants_idle_only: bool,
    /// It builds from inside the stack's `pop()`, which returns the new connection itself.
    is_inside_stack: bool,
    popping: Popping,
    /// What the pool has counted it as. A forked child has not counted it at all.
    counted_as: fork::Local<Popping>,
    /// Connections that came out of the stack and could not be taken.
    skipped: u16,
    /// The whole seconds that an overridden `pop()` was given, and what they stand for.
    passed: Option<(Option<i64>, Patience)>,
}

impl Borrow<'_> {
    fn progress(&mut self) -> &mut Progress {
        self.state.progress.get_or_insert_default()
    }

    /// The whole seconds to give a userland `pop()`.
    fn pass_seconds(&mut self, patience: Patience) -> Option<i64> {
        self.progress().passed.insert((whole_seconds(patience.timeout()), patience)).0
    }

    /// If userland passes the same seconds on, they still stand for the exact deadline.
    fn patience_behind(&mut self, seconds: Option<i64>) -> Patience {
        match self.progress().passed.take() {
            Some((passed, patience)) if passed == seconds => patience,
            _ => Patience::from_now(seconds.map(|seconds| seconds as f64)),
        }
    }

    fn count_as(&mut self, popping: Popping) {
        self.progress().popping = popping;
        let was = self.progress().counted_as.replace(popping);
        self.pool.store().count_popper(was, popping);
    }
}
