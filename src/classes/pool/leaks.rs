//! The pool's side of a leak: warning of a long borrow, and reclaiming a destroyed connection's slot.

use super::borrower::Borrower;
use super::class::OPTIONS;
use super::{BorrowSite, Pool};
use crate::classes::connection::{Connection, Membership, Stock};
use crate::classes::enums::State;
use crate::classes::host;
use crate::classes::logging::local_time;
use crate::classes::options::{LEAK_TIMEOUT, Options, RECLAIM_LEAKS};
use crate::classes::stack::{NativeStack, Stack};
use crate::engine::{Key, Ledger, Reason, Slot, is_idle_too_long};
use crate::zend::clock::Moment;
use crate::zend::{Array, Callback, Object, ObjectId, Outcome, Text, call_function, finally, for_all, request, warn};

/// The report's sentence, and the pool's type as it stands in it.
pub fn leak_message(serial: i64, pool: Option<&Object>) -> Outcome<(Text, Text)> {
    let pool_type = Text::cast(&call_function(c"get_debug_type", &[pool.into()])?)?;
    let message = format!("Connection ID: {serial} in pool: {pool_type} was not released but destruct.");
    Ok((Text::new(message), pool_type))
}

impl Pool {
    /// The pool and slot of the connection with this id, if that pool is still there.
    pub fn home_of(membership: Membership, connection: ObjectId) -> Option<(Self, Key)> {
        let Membership::Member(pool, key) = membership else {
            return None;
        };
        let pool: Self = pool.object()?.into_native()?;
        (pool.slot(key, |slot| slot.details.connection) == Some(connection)).then_some((pool, key))
    }

    /// As [`Self::home_of`], if the connection is borrowed.
    pub fn lender_of(stock: &Stock) -> Option<(Self, Key)> {
        Self::home_of(stock.data().membership.get(), stock.id()).filter(|(pool, key)| pool.loan_at(*key).is_some())
    }

    /// Warns once for each borrow that outlasts `leakTimeout`.
    pub(super) fn warn_if_overdue(&self, connection: &Connection, key: Key) -> Outcome {
        let timeout = self.options()?.int(&LEAK_TIMEOUT)?;
        let unreported = || self.loan_at(key).filter(|_| self.slot(key, Slot::is_leak_counted) == Some(false));
        let Some(loan) = unreported().filter(|_| timeout > 0) else {
            return Ok(());
        };
        let last_time = connection.last_time()?;
        let is_overdue = is_idle_too_long(Moment::now().unix, last_time, timeout) && connection.is_in(State::Active)?;
        if !is_overdue || unreported() != Some(loan) {
            return Ok(());
        }
        self.change(|ledger| ledger.count_leak(key));
        let context = Array::of([("borrowed_at", self.borrow_site(key).to_list().into())]);
        let (serial, last_used) = (connection.serial()?, local_time(last_time)?);
        self.warn(format!("Connection leak detected: {serial}, last used at {last_used}"), Some(context))
    }

    pub fn reclaims_leaks(&self) -> Outcome<bool> {
        self.options()?.flag(&RECLAIM_LEAKS)
    }

    /// Runs no userland code, so an object handler may ask. Only a hook could say, if there is one.
    pub fn may_reclaim_leaks(&self) -> bool {
        let options: Option<Options> = self.stored(&OPTIONS).and_then(|value| value.into_object()?.into_native());
        options.and_then(|options| options.stored(&RECLAIM_LEAKS)?.as_bool()) != Some(false)
    }

    /// For a borrowed connection whose destructor has just run.
    pub fn reclaim(&self, connection: &Connection, key: Key) -> Outcome {
        self.notice_fork()?;
        self.change(|ledger| ledger.count_leak(key));
        self.evict(connection, key, Reason::Leaked)
    }

    /// The connection has been freed, so there is nothing left to disconnect.
    ///
    /// PHP may be half way through clearing weak references, or freeing a cycle that has the logger
    /// in it. So the slot is reclaimed at a later call, and all that may run now is the wake-up of
    /// a waiter, who keeps this pool alive and will make that call.
    pub fn note_freed(membership: Membership, connection: ObjectId) {
        let Some((pool, key)) = Self::home_of(membership, connection) else {
            return host::orphan_freed(connection);
        };
        let was_lent = pool.loan_at(key).is_some();
        pool.details(key, |details| details.connection = ObjectId::default());
        pool.data().ledger.borrow_mut().vanish(key);
        pool.data().sharing.publish(&pool.data().ledger.borrow());
        let is_drained = pool.ledger(|ledger| ledger.is_shut_down() && ledger.is_drained());
        if pool.is_destructed()
            || !pool.data().fork.is_current()
            || !(is_drained || (was_lent && pool.may_reclaim_leaks()))
        {
            return;
        }
        let waiters = if is_drained { pool.data().drain_waiters.take() } else { Vec::new() };
        let is_awaited = |queue: &&NativeStack| queue.waiting() > 0 || !waiters.is_empty();
        if let Some(queue) = pool.stored_stack().as_ref().and_then(Stack::with_queue).filter(is_awaited) {
            Callback::run_as_destructor(queue, move |queue| {
                let queue: &NativeStack = queue.as_native().expect("it was a native stack");
                for_all(&waiters, |waiter| queue.wake(*waiter, crate::engine::Verdict::Granted))?;
                queue.grant_first().map(drop)
            });
        }
    }

    /// Settles what has happened behind the pool's back, before it reports on itself.
    pub(super) fn catch_up(&self) -> Outcome {
        self.notice_fork()?;
        self.count_overdue_builds()?;
        self.take_back_unreported()?;
        self.reclaim_leaked(&mut Borrower::default()).map(drop)
    }

    /// Frees the slots of leaked connections if the option says so. True if there were any.
    pub(super) fn reclaim_leaked(&self, borrower: &mut Borrower) -> Outcome<bool> {
        if !self.ledger(Ledger::has_leaks) || !self.reclaims_leaks()? {
            return Ok(false);
        }
        let leaked = self.change(Ledger::reclaim_leaked);
        let unreported = leaked.iter().filter(|details| details.is_from_scratch && !request::is_tearing_down());
        let report = || for_all(unreported, |details| self.report_freed(details.serial, &details.site));
        finally(self.slot_freed(), || self.aside(borrower, report)).map(|()| true)
    }

    /// A connection written from scratch has no destructor of ours to report it.
    fn report_freed(&self, serial: i64, site: &BorrowSite) -> Outcome {
        let (message, pool_type) = leak_message(serial, Some(self))?;
        let Some(logger) = self.logger()? else {
            return warn(site.appended_to(&message));
        };
        let context =
            [("connection_id", serial.into()), ("pool", pool_type.into()), ("borrowed_at", site.to_list().into())];
        logger.warning_with(message.to_string(), Array::of(context))
    }
}
