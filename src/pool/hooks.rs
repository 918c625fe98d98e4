//! What the pool leaves to others, because userland may have a hand in it.

use std::sync::OnceLock;

use super::borrower::{Borrower, Patience};
use super::object::Pool;
use crate::connection::Connection;
use crate::engine::Key;
use crate::stack::{NativeStack, Stack};
use crate::zend::Outcome;
use crate::zend::clock::Moment;

/// The steps that a subclass can override. Each does the stock work unless it is overridden.
pub trait Steps: Sync {
    fn get_connection(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection>;

    fn clear_expired_and_pop(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Option<Connection>>;

    fn create_and_pop(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection>;

    fn create_connection(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome;

    fn create(&self, pool: &Pool) -> Outcome<Connection>;

    /// For a new connection that an override of `release()` may have kept from the pool.
    fn finish_unreported_build(&self, pool: &Pool, key: Key) -> Outcome;

    fn pop_after_build(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection>;

    fn pop_to_wait(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Connection>;

    /// Lends an idle connection that an override has hidden from the second step.
    fn lend_overlooked(&self, pool: &Pool, borrower: &mut Borrower, queue: &NativeStack)
    -> Outcome<Option<Connection>>;

    fn pop_preprocess(&self, pool: &Pool, connection: Connection, now: Moment) -> Outcome<Connection>;

    fn is_worn_out(&self, pool: &Pool, connection: &Connection) -> Outcome<bool>;

    /// For a connection that is being evicted.
    fn drop_connection(&self, pool: &Pool, connection: &Connection, key: Key) -> Outcome;

    fn count(&self, pool: &Pool) -> Outcome<i64>;

    /// The total, with whatever a subclass has done to `$totalCount`.
    fn total(&self, pool: &Pool) -> Outcome<i64>;

    /// Brings `$totalCount` up to date.
    fn publish_total(&self, pool: &Pool) -> Outcome;

    /// Tells the ledger the total to go by.
    fn believe_total(&self, pool: &Pool) -> Outcome;
}

/// The idle connections, in whatever stack the pool has.
pub trait Store: Sync {
    /// How many it holds, by its own word.
    fn len(&self, pool: &Pool, stack: &Stack) -> Outcome<i64>;

    /// How many it holds, without asking userland, whose answer could be late or an exception.
    fn supply(&self, pool: &Pool, stack: &Stack) -> Outcome<i64>;

    fn is_full(&self, pool: &Pool, stack: &Stack, max_size: i64) -> Outcome<bool>;

    /// How many things it holds that cannot be lent, such as dropped connections.
    fn stale(&self, pool: &Pool) -> i64;

    /// For a connection that the ledger already has as stacked: a waiter may get it during the call.
    fn push(&self, pool: &Pool, connection: &Connection, key: Key) -> Outcome;

    /// Whether it is a `SingleStack` that holds a connection, or is about to. It asks no userland code.
    fn would_overwrite(&self, pool: &Pool, stack: &Stack) -> bool;

    /// The next connection, if there is one. `timeout` is for a `pop()` of userland's.
    fn pop(&self, pool: &Pool, borrower: &mut Borrower, timeout: Option<f64>) -> Outcome<Option<Connection>>;

    /// Takes a connection that came out, unless somebody else is at work on it or it should not have been there.
    fn claim(&self, pool: &Pool, borrower: &mut Borrower, connection: &Connection) -> Outcome<Option<Key>>;

    /// Takes back a connection that counts as idle, if userland has popped it behind the pool's back.
    fn recover_popped(&self, pool: &Pool, connection: &Connection, key: Key) -> Outcome<bool>;

    fn remove(&self, pool: &Pool, connection: &Connection) -> Outcome;

    /// Runs many drops in a row, and lets their removals wait until the end.
    fn in_one_batch(&self, pool: &Pool, drops: &dyn Fn() -> Outcome) -> Outcome;

    /// Pushes the borrower's new connection, if userland would expect to see it in the stack.
    fn show_built(&self, pool: &Pool, borrower: &mut Borrower, connection: &Connection, key: Key) -> Outcome;

    /// Takes that out again. An older one that comes out first, and is healthy, is lent instead.
    fn collect_built(&self, pool: &Pool, borrower: &mut Borrower) -> Outcome<Option<Connection>>;

    /// Leaves the waiting to a stack that has no queue of ours, or a `pop()` of its own. One that cannot wait throws.
    fn wait(&self, pool: &Pool, borrower: &mut Borrower, patience: Patience) -> Outcome<Option<Connection>>;

    /// The callers that wait there.
    fn waiters(&self, pool: &Pool) -> WaitersInStack;

    fn wake_waiters(&self, pool: &Pool, stack: &Stack) -> Outcome;
}

#[derive(Clone, Copy)]
pub struct WaitersInStack {
    pub certain: i64,
    /// Those of them that still need an idle connection, or room.
    pub unserved: i64,
    /// Callers that may be waiting there too.
    pub possible: i64,
}

static HOOKS: OnceLock<(&dyn Steps, &dyn Store)> = OnceLock::new();

pub fn install(steps: &'static dyn Steps, store: &'static dyn Store) {
    HOOKS.get_or_init(|| (steps, store));
}

pub fn steps() -> &'static dyn Steps {
    HOOKS.get().expect("start-up installs them").0
}

pub fn store() -> &'static dyn Store {
    HOOKS.get().expect("start-up installs them").1
}
