//! The pool's side of a leak: warning of a long borrow, and reclaiming a destroyed connection's slot.

use super::{BorrowSite, OPTIONS, Pool, STACK};
use crate::classes::connection::{Connection, leak_message};
use crate::classes::enums::State;
use crate::classes::logging::local_time;
use crate::classes::options::{LEAK_TIMEOUT, Options, RECLAIM_LEAKS};
use crate::classes::stack::{NativeStack, Stack};
use crate::engine::{Key, Reason, Slot, is_idle_too_long};
use crate::zend::clock::Moment;
use crate::zend::{Array, Callback, Object, ObjectId, Outcome, Value, finally, for_all, request, warn};

impl Pool {
    /// Warns once for each borrow that outlasts `leakTimeout`.
    pub(super) fn warn_if_overdue(&self, connection: &Connection, key: Key) -> Outcome {
        let timeout = self.options()?.int(&LEAK_TIMEOUT)?;
        let loan = || self.slot(key, Slot::stamp).filter(|_| self.slot(key, Slot::is_leak_counted) == Some(false));
        let Some(stamp) = loan().filter(|_| timeout > 0) else {
            return Ok(());
        };
        let connection = connection.resolve();
        let last_time = connection.last_time()?;
        let is_overdue = is_idle_too_long(Moment::now().unix, last_time, timeout) && connection.is_in(State::Active)?;
        if !is_overdue || loan() != Some(stamp) {
            return Ok(());
        }
        self.ledger(|ledger| ledger.count_leak(key));
        let Some(logger) = self.logger()? else {
            return Ok(());
        };
        let context = Array::of([("borrowed_at", self.borrow_site(key).to_list().into())]);
        let (serial, last_used) = (connection.serial()?, local_time(last_time)?);
        logger.warning_with(format!("Connection leak detected: {serial}, last used at {last_used}"), context)
    }

    /// Runs no userland code, so an object handler may ask.
    pub fn reclaims_leaks(&self) -> bool {
        let options: Option<Options> = self.stored(&OPTIONS).and_then(|value| value.into_object()?.into_native());
        options.and_then(|options| options.stored(&RECLAIM_LEAKS)?.as_bool()) == Some(true)
    }

    /// For a borrowed connection whose destructor has just run.
    pub fn reclaim(&self, connection: &Connection, key: Key) -> Outcome {
        self.notice_fork()?;
        self.ledger(|ledger| ledger.count_leak(key));
        self.discard(connection, key, Reason::Leaked)
    }

    /// The connection has been freed, so there is nothing left to disconnect.
    ///
    /// PHP may be half way through clearing weak references, or freeing a cycle that has the logger
    /// in it. So the slot is reclaimed at a later call, and all that may run now is the wake-up of
    /// a waiter, who keeps this pool alive and will make that call.
    pub fn note_vanished(&self, key: Key) {
        let was_lent = self.is_lent(key);
        self.note(key, |note| note.connection = ObjectId::default());
        self.ledger(|ledger| ledger.vanish(key));
        if self.is_destructed() || !(self.is_shut_down() || (was_lent && self.reclaims_leaks())) {
            return;
        }
        let stack = self.stored(&STACK).and_then(Value::into_object).map(Stack::new);
        if let Some(stack) = stack.filter(Stack::has_queue) {
            let is_drained = self.ledger(|ledger| ledger.is_shut_down() && ledger.is_drained());
            Callback::run_as_destructor(wake_after_loss, &stack, is_drained.into());
        }
    }

    /// Settles what has happened behind the pool's back, before it reports on itself.
    pub(super) fn catch_up(&self) -> Outcome {
        self.notice_fork()?;
        self.reclaim_vanished().map(drop)
    }

    /// Frees the slots of leaked connections if the option says so. True if there were any.
    pub(super) fn reclaim_vanished(&self) -> Outcome<bool> {
        if !self.ledger(|ledger| ledger.has_vanished()) || !self.options()?.flag(&RECLAIM_LEAKS)? {
            return Ok(false);
        }
        let leaked = self.ledger(|ledger| ledger.reclaim_leaked());
        if leaked.is_empty() {
            return Ok(false);
        }
        let freed = finally(self.publish_total(), || self.serve_waiters());
        let unreported = leaked.iter().filter(|note| note.is_from_scratch && !request::is_shutting_down());
        finally(freed, || for_all(unreported, |note| self.report_vanished(note.serial, &note.site))).map(|()| true)
    }

    /// A connection written from scratch has no destructor of ours to report it.
    fn report_vanished(&self, serial: i64, site: &BorrowSite) -> Outcome {
        let (message, pool_type) = leak_message(serial, Some(self))?;
        let Some(logger) = self.logger()? else {
            return warn(site.appended_to(&message));
        };
        let context =
            [("connection_id", serial.into()), ("pool", pool_type.into()), ("borrowed_at", site.to_list().into())];
        logger.warning_with(message.to_string(), Array::of(context))
    }
}

fn wake_after_loss(stack: &Object, is_drained: u64) -> Outcome {
    let stack: &NativeStack = stack.as_native().expect("only a native stack has a queue");
    match is_drained {
        0 => stack.grant_first(i64::MAX, 0).map(drop),
        _ => stack.wake_drain_watchers(),
    }
}
