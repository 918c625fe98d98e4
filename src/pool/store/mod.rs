//! The idle connections, in a stack of any kind. It reaches inside a stock one, and drives any other through `StackInterface`.

mod placeholder;
mod pushing;
mod sweep;

use std::cell::Cell;

pub use placeholder::PLACEHOLDER;

use super::Pool;
use super::members::COUNT;
use crate::connection::Connection;
use crate::engine::{Slots, stack_capacity};
use crate::options::LIFO;
use crate::os::fork;
use crate::runtime::task::Tasks;
use crate::stack::{self, Stack};
use crate::zend::{Outcome, finally};

/// What is noted about a custom stack.
#[derive(Default)]
pub struct StackCounts {
    /// Callers that are inside a custom stack's `pop()`, and so may be waiting there.
    poppers: fork::Local<i64>,
    /// Those of them that only collect the connection which was built for them.
    collecting: fork::Local<i64>,
    /// Callers that are inside an override of the pool's `pop()`, which may go straight to the stack.
    possible_poppers: fork::Local<i64>,
    /// Calls of a custom `push()` that are under way.
    pushing: fork::Local<i64>,
    /// What it holds that cannot be lent: dropped connections, and placeholders.
    stale: Cell<i64>,
    /// Calls of a custom `pop()` that have ended. After a throw, the stack may hold more or less than is counted.
    pops: Cell<u64>,
    /// Tasks that will sweep the stack when they have finished dropping.
    sweepers: Tasks,
}

/// Whether a caller is inside userland code that may wait for a push.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Popping {
    #[default]
    No,
    Possibly,
    Yes,
}

#[derive(Clone, Copy)]
pub struct Store<'a> {
    pool: &'a Pool,
    counts: &'a StackCounts,
}

impl<'a> Store<'a> {
    pub(super) fn new(pool: &'a Pool, counts: &'a StackCounts) -> Self {
        Self { pool, counts }
    }

    /// The pool's `count()`.
    pub fn count(self) -> Outcome<i64> {
        let count = self.pool.stack()?.count()?;
        Ok(if self.stale() > 0 { count.saturating_sub(self.stale()).max(0) } else { count })
    }

    /// The same through any override.
    pub(super) fn call_count(self) -> Outcome<i64> {
        if self.pool.is_stock(&COUNT) { self.count() } else { self.pool.call_for_int(&COUNT) }
    }

    /// How many it holds, by its own word.
    pub(super) fn len(self, stack: &Stack) -> Outcome<i64> {
        Ok(stack.as_stock().map_or_else(|| stack.count(), stack::len)?.saturating_sub(self.stale()))
    }

    /// How many it holds, without asking userland, whose answer could be late or an exception.
    pub(super) fn supply(self, stack: &Stack) -> Outcome<i64> {
        let stacked = || self.pool.slots(Slots::stacked);
        Ok(match stack.as_stock().or(stack.with_queue()) {
            Some(native) if stack.with_stock_pop().is_some() => stack::len(native)? - self.stale(),
            Some(native) => (stack::len(native)? - self.stale()).max(stacked()),
            None => stacked(),
        })
    }

    pub(super) fn is_full(self, stack: &Stack, max_size: i64) -> Outcome<bool> {
        let held = self.len(stack)?;
        let is_push_under_way = stack.as_stock().is_none() && self.would_overwrite(stack);
        Ok(is_push_under_way || held >= stack_capacity(max_size, stack.is_single()))
    }

    /// Whether it is a `SingleStack` that holds a connection, or is about to. It asks no userland code. What is being pushed
    /// may be a placeholder, or may have been dropped meanwhile, and so not be in the ledger.
    pub(super) fn would_overwrite(self, stack: &Stack) -> bool {
        stack.is_single() && self.pool.slots(Slots::stacked) + self.counts.pushing.get() > 0
    }

    pub(super) fn stale(self) -> i64 {
        self.counts.stale.get()
    }

    pub(super) fn forget_stale(self) {
        self.counts.stale.update(|stale| (stale - 1).max(0));
    }

    /// Changes whenever the pool puts anything into the stack, or takes it out.
    pub(super) fn version(self) -> (u64, i64, u64) {
        (self.pool.slots(Slots::version), self.stale(), self.counts.pops.get())
    }

    /// Under `lifo` the next connection is the one released last, whose reset is the least likely to have been answered.
    pub(super) fn prefer_answered(self) {
        if self.pool.chores().has_left_reset()
            && self.pool.stored_options().and_then(|options| options.stored(&LIFO)?.as_bool()) == Some(true)
            && let Some(stock) = self.pool.stored_stack().as_ref().and_then(Stack::as_stock)
        {
            stock.pass_over_late(Connection::awaits_answer);
        }
    }

    pub(super) fn remove(self, connection: &Connection) -> Outcome {
        self.pool.stack()?.as_stock().map_or_else(|| self.sweep_one_more(), |stock| stock.remove(connection))
    }

    /// Runs many drops in a row, and lets their removals wait until the end.
    pub(super) fn in_one_batch(self, drops: impl FnOnce() -> Outcome) -> Outcome {
        let (sweepers, sweep) = (&self.counts.sweepers, || if self.stale() > 0 { self.sweep() } else { Ok(()) });
        if sweepers.has_current() { drops() } else { sweepers.during(|_| finally(drops(), sweep)) }
    }

    /// Runs a custom `pop()`.
    pub(super) fn popping<T>(self, is_collecting: bool, pop: impl FnOnce() -> T) -> T {
        let popped = self.counts.collecting.adding(is_collecting.into(), pop);
        self.counts.pops.update(|pops| pops + 1);
        popped
    }

    pub(super) fn count_popper(self, was: Popping, is: Popping) {
        for (kind, count) in [(Popping::Yes, &self.counts.poppers), (Popping::Possibly, &self.counts.possible_poppers)]
        {
            count.update(|count| count + i64::from(is == kind) - i64::from(was == kind));
        }
    }

    pub(super) fn poppers(self) -> i64 {
        self.counts.poppers.get()
    }

    /// Those that still need an idle connection, or room.
    pub(super) fn unserved_poppers(self) -> i64 {
        (self.poppers() - self.counts.collecting.get()).max(0)
    }

    pub(super) fn may_have_poppers(self) -> bool {
        self.poppers() + self.counts.possible_poppers.get() > 0
    }
}
