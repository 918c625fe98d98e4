//! A connection that the pool is at work on, and every step of its slot from its release to its end.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

mod closing;
mod connecting;
mod health;
mod releasing;
mod resetting;

pub use health::{Health, READY_MADE_LIFETIME};
pub use releasing::{is_worn_out, release, release_by_force, release_connection, release_to};

use super::Pool;
use super::books::Details;
use super::driver_call::{self, CallEnd};
use crate::connection::Connection;
use crate::engine::{Key, Lifecycle, Nanos, Permit, Phase, Reason, Slot, deadline_after};
use crate::options::IDLE_TIMEOUT;
use crate::os::clock;
use crate::zend::{Outcome, Thrown};

/// It ends by being lent, stored, held back or evicted. That calls PHP, so it cannot be left to `Drop`.
///
/// Its slot may be gone at any time, because userland may drop the connection or fork during any call.
#[must_use]
pub struct InHand<'a> {
    pool: &'a Pool,
    connection: &'a Connection,
    key: Key,
}

impl Pool {
    pub(super) fn in_hand<'a>(&'a self, connection: &'a Connection, key: Key) -> InHand<'a> {
        InHand { pool: self, connection, key }
    }
}

impl<'a> InHand<'a> {
    pub fn pool(&self) -> &'a Pool {
        self.pool
    }

    pub fn connection(&self) -> &'a Connection {
        self.connection
    }

    pub fn key(&self) -> Key {
        self.key
    }

    pub fn phase(&self) -> Option<Phase> {
        self.pool.books().phase(self.key)
    }

    fn slot<R>(&self, look: impl FnOnce(&Slot<Details>) -> R) -> Option<R> {
        self.pool.books().slot(self.key, look)
    }

    fn details<R>(&self, change: impl FnOnce(&mut Details) -> R) -> Option<R> {
        self.pool.books().details(self.key, change)
    }

    fn step<R>(&self, step: impl FnOnce(Lifecycle<Details>) -> R) -> R {
        self.pool.books().change(|ledger| step(ledger.at(self.key)))
    }

    /// Has it dropped at the next chance.
    pub fn mark(&self, reason: Reason) {
        self.step(|slot| slot.mark(reason));
    }

    /// False unless it is idle. It keeps its place in the stack, and no borrower can have it.
    pub fn begin_inspection(&self) -> bool {
        self.step(|slot| slot.inspect())
    }

    /// A new connection goes to its borrower by way of the stack, or leaves the stack again.
    pub fn set_stacked_while_ready(&self, is_stacked: bool) -> bool {
        self.step(|slot| slot.stack_ready(is_stacked))
    }

    /// For one that counts as idle, and that userland has popped. False if somebody is at work on it.
    fn take_from_stack(&self) -> bool {
        self.pool.books().change(|ledger| ledger.take(self.key, &mut Permit::default()))
    }

    /// Its push has thrown. False if it has come out of the stack again.
    pub fn doubt_push(&self) -> bool {
        self.step(|slot| slot.doubt_push())
    }

    /// `late` is for a call that its caller has left, and is told whether that call was overdue.
    pub(super) fn call_driver<T: 'static>(
        &self,
        limit: Nanos,
        work: impl Fn(InHand) -> Outcome<T> + 'static,
        late: impl Fn(InHand, Outcome<T>, bool) -> Outcome + 'static,
    ) -> CallEnd<T> {
        let key = self.key;
        let work = move |pool: &Pool, it: &Connection| work(pool.in_hand(it, key));
        let late = move |pool: &Pool, it: &Connection, end, is_overdue| late(pool.in_hand(it, key), end, is_overdue);
        driver_call::run(self.pool, self.connection, limit, work, late)
    }

    /// A driver call goes on without its caller. `reason` is for the eviction that may follow.
    pub fn leave_overdue(&self, reason: Option<Reason>) {
        self.step(|slot| slot.leave_overdue(reason));
    }

    pub fn end_overdue(&self) {
        self.step(|slot| slot.end_overdue());
    }

    /// Makes it idle, or evicts it if it was marked meanwhile. It wakes no waiter.
    pub fn put_back(self) -> Outcome {
        let stored = self.step(|slot| slot.store());
        if stored.is_ok() && self.pool.gates().holds_places() {
            self.leave_to_background();
        }
        match stored {
            Ok(true) => self.pool.store().push(self),
            Ok(false) => Ok(()),
            Err(reason) => self.evict(reason),
        }
    }

    /// The process may now block for long, and its place must not be kept from others meanwhile. Runs no PHP code.
    fn leave_to_background(&self) {
        let Some(options) = self.connection.ready_made().and_then(|_| self.pool.stored_options()) else { return };
        // Code on a SingleStack counts on its session.
        if self.pool.stored_stack().is_some_and(|stack| !stack.is_single()) {
            let idle_timeout = options.stored(&IDLE_TIMEOUT).and_then(|value| value.as_number()).unwrap_or_default();
            let expires = deadline_after(idle_timeout, clock::monotonic);
            self.pool.books().spare(self.key, || self.connection.ending(), expires);
        }
    }

    /// Evicts it if the outcome is an exception, which then goes on to the caller.
    pub fn or_evict<T>(&self, outcome: Outcome<T>) -> Outcome<T> {
        outcome.map_err(|thrown| self.evict_after(thrown, Reason::Error))
    }

    pub fn evict_after(&self, thrown: Thrown, reason: Reason) -> Thrown {
        let reason = self.pool.books().drop_reason(self.key).unwrap_or(reason);
        thrown.after(|| self.pool.in_hand(self.connection, self.key).evict(reason))
    }
}
