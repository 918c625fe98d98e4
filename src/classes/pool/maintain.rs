//! Housekeeping: `maintain()`, and the timer that calls it.

use super::{MAINTAIN, Pool};
use crate::classes::connection::Connection;
use crate::classes::enums::Heartbeat;
use crate::classes::options::{HEARTBEAT, MIN_SIZE, TIMER_INTERVAL};
use crate::engine::{Key, Phase, Reason};
use crate::zend::clock::Moment;
use crate::zend::{Callback, Object, Outcome, catch, finally};

impl Pool {
    pub(super) fn start_timer(&self) -> Outcome {
        let (interval, stack) = (self.options()?.int(&TIMER_INTERVAL)?, self.stack()?);
        if interval <= 0 || !stack.has_timer() || self.is_shut_down() {
            return Ok(());
        }
        stack.start_timer(Callback::closure(tick, &self.weak()?, 0)?, interval)
    }

    pub(super) fn maintain(&self) -> Outcome {
        self.notice_fork()?;
        if self.data().is_maintaining.replace(true) {
            return Ok(());
        }
        let outcome = self.make_rounds();
        self.data().is_maintaining.set(false);
        outcome
    }

    fn make_rounds(&self) -> Outcome {
        self.reclaim_vanished()?;
        // If maxSize has grown, waiters should not have to sit through the pings.
        self.serve_waiters()?;
        self.with_one_sweep(|| {
            self.keys().try_for_each(|key| match (self.connection_at(key), self.phase(key)) {
                (Some(connection), Some(Phase::Lent)) => self.warn_if_overdue(&connection, key),
                (Some(connection), Some(Phase::Idle)) => self.inspect(&connection, key),
                _ => Ok(()),
            })
        })?;
        if self.is_shut_down() { Ok(()) } else { self.fill_to(&MIN_SIZE) }
    }

    /// The connection keeps its place in the stack meanwhile, and no borrower can have it.
    fn inspect(&self, connection: &Connection, key: Key) -> Outcome {
        if !self.ledger(|ledger| ledger.inspect(key)) {
            return Ok(());
        }
        let examined = self.options().and_then(|options| {
            let wants_ping = options.is_case(&HEARTBEAT, Heartbeat::Intervals)?;
            Ok((self.expiry(connection.resolve(), key, &options, Moment::now())?, wants_ping))
        });
        match examined {
            Ok((Some(reason), _)) => self.retire(connection, key, reason),
            Ok((None, true)) => self.ping_idle(connection, key),
            Ok((None, false)) => self.end_inspection(connection, key),
            Err(thrown) => Err(self.discard_after(thrown, connection, key, Reason::Error)),
        }
    }

    fn ping_idle(&self, connection: &Connection, key: Key) -> Outcome {
        let error = match connection.ping().map_err(catch) {
            Ok(true) => return self.end_inspection(connection, key),
            Ok(false) => None,
            Err(Ok(error)) => Some(error),
            Err(Err(thrown)) => return Err(self.discard_after(thrown, connection, key, Reason::PingFailed)),
        };
        self.discard(connection, key, Reason::PingFailed)?;
        match error {
            Some(error) => self.log_error("Error while pinging connection", &error),
            None => self.log_event("heartbeat ping failed and disconnected", connection),
        }
    }

    fn end_inspection(&self, connection: &Connection, key: Key) -> Outcome {
        finally(self.put_back(connection, key), || self.serve_queue(&self.parts()?))
    }
}

/// An exception that left a timer would end the process, so none does.
fn tick(weak_pool: &Object, _: u64) -> Outcome {
    let Some(pool): Option<Pool> = weak_pool.referent().and_then(Object::into_native) else {
        return Ok(());
    };
    let maintained = if pool.is_stock(&MAINTAIN) { pool.maintain() } else { pool.run(&MAINTAIN, &[]) };
    let logged = maintained.or_else(|thrown| pool.log_error("Error while maintaining the pool", &catch(thrown)?));
    logged.or_else(|thrown| catch(thrown).map(drop))
}
