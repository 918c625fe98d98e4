//! The pool's side of a leak: warning of a long borrow, and reclaiming a destroyed connection's slot.

use super::{OPTIONS, Pool};
use crate::classes::connection::{Connection, leak_message};
use crate::classes::enums::State;
use crate::classes::logging::local_time;
use crate::classes::options::{LEAK_TIMEOUT, Options, RECLAIM_LEAKS};
use crate::engine::{Key, Reason, Slot, is_idle_too_long};
use crate::zend::clock::Moment;
use crate::zend::{Array, Callback, Object, ObjectId, Outcome, finally, request, warn};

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
    pub fn note_vanished(&self, key: Key) {
        let was_lent = self.is_lent(key);
        self.note(key, |note| note.connection = ObjectId::default());
        self.ledger(|ledger| ledger.vanish(key));
        if was_lent && self.reclaims_leaks() {
            Callback::run_as_destructor(report_and_reclaim, self, key.to_bits());
        } else if self.is_shut_down() {
            Callback::run_as_destructor(|pool, _| as_pool(pool).serve_waiters(), self, 0);
        }
    }

    /// Frees the slots of leaked connections if the option says so. True if there were any.
    pub(super) fn reclaim_vanished(&self) -> Outcome<bool> {
        let is_due = self.ledger(|ledger| ledger.has_vanished()) && self.options()?.flag(&RECLAIM_LEAKS)?;
        if !is_due || self.ledger(|ledger| ledger.reclaim_leaked()) == 0 {
            return Ok(false);
        }
        finally(self.publish_total(), || self.serve_waiters()).map(|()| true)
    }

    /// A connection written from scratch has no destructor of ours to report it.
    fn report_vanished(&self, key: Key) -> Outcome {
        let serial = self.slot(key, |slot| slot.note.serial).filter(|_| !request::is_shutting_down());
        let Some(serial) = serial else {
            return Ok(());
        };
        let site = self.borrow_site(key);
        let (message, pool_type) = leak_message(serial, Some(self))?;
        let Some(logger) = self.logger()? else {
            return warn(site.appended_to(&message));
        };
        let context =
            [("connection_id", serial.into()), ("pool", pool_type.into()), ("borrowed_at", site.to_list().into())];
        logger.warning_with(message.to_string(), Array::of(context))
    }
}

fn as_pool(object: &Object) -> &Pool {
    object.as_native().expect("a pool asked for this callback")
}

fn report_and_reclaim(pool: &Object, key: u64) -> Outcome {
    let pool = as_pool(pool);
    pool.notice_fork()?;
    let reported = Key::from_bits(key).map_or(Ok(()), |key| pool.report_vanished(key));
    finally(reported, || pool.reclaim_vanished().map(drop))
}
