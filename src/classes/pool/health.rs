//! Whether an idle connection may be lent.

use super::Pool;
use super::background::Ending;
use super::borrower::Borrower;
use super::failover::clear_doubt;
use super::state::{Details, Doubt};
use crate::classes::connection::Connection;
use crate::classes::enums::{Heartbeat, State};
use crate::classes::options::{HEARTBEAT, IDLE_TIMEOUT, LIFETIME_JITTER, MAX_LIFETIME, Options, PING_AFTER};
use crate::engine::{Key, Nanos, Phase, Reason, is_idle_too_long, is_ping_due, is_too_old};
use crate::zend::clock::Moment;
use crate::zend::{Outcome, finally};

/// The `maxLifetime` of `pool()`.
pub const READY_MADE_LIFETIME: i64 = 1800;

impl Pool {
    /// Why the connection must not be lent. If a check throws, the connection is evicted. A ping that
    /// hangs finds no fault, but leaves the slot overdue.
    pub(super) fn find_fault(
        &self,
        borrower: &mut Borrower,
        connection: &Connection,
        key: Key,
    ) -> Outcome<Option<Reason>> {
        let examined = self.options().and_then(|options| {
            let now = Moment::now();
            let expiry = self.expiry(connection, key, &options, now)?;
            Ok((expiry, expiry.is_none() && self.wants_lazy_ping(key, &options, now)?))
        });
        match examined.map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))? {
            (None, wants_ping) if wants_ping || self.is_in_doubt(key) => {
                match self.limit_of(borrower).and_then(|limit| self.check(connection, key, limit, wants_ping)) {
                    Ok(is_alive) => Ok((is_alive == Some(false)).then_some(Reason::PingFailed)),
                    Err(thrown) => {
                        Err(self.aside(borrower, || self.evict_after(thrown, connection, key, Reason::PingFailed)))
                    }
                }
            }
            (expiry, _) => Ok(expiry),
        }
    }

    pub(super) fn is_in_doubt(&self, key: Key) -> bool {
        self.slot(key, |slot| slot.details.doubt) > Some(Doubt::None)
    }

    /// Pings the connection if that is wanted, and clears any doubt about it.
    pub(super) fn check(
        &self,
        connection: &Connection,
        key: Key,
        limit: Nanos,
        wants_ping: bool,
    ) -> Outcome<Option<bool>> {
        let doubt = self.slot(key, |slot| slot.details.doubt).unwrap_or_default();
        let is_sound =
            self.examine(connection, key, limit, move |connection| clear_doubt(connection, doubt, wants_ping))?;
        // A graver doubt may have come up meanwhile.
        if is_sound == Some(true) && self.slot(key, |slot| slot.details.doubt) == Some(doubt) {
            self.details(key, |details| details.doubt = Doubt::None);
        }
        Ok(is_sound)
    }

    pub(super) fn expiry(
        &self,
        connection: &Connection,
        key: Key,
        options: &Options,
        now: Moment,
    ) -> Outcome<Option<Reason>> {
        if connection.is_in(State::Abandoned)? {
            return Ok(Some(Reason::Abandoned));
        }
        if is_idle_too_long(now.unix, connection.last_time()?, options.int(&IDLE_TIMEOUT)?) {
            return Ok(Some(Reason::IdleTimeout));
        }
        let lifetime = options.int(&MAX_LIFETIME)?;
        // Nobody asked for this lifetime, so it must not cost anybody a database.
        if lifetime <= 0 || (lifetime == READY_MADE_LIFETIME && self.is_ready_made() && connection.is_in_memory()) {
            return Ok(None);
        }
        let jitter = options.number(&LIFETIME_JITTER)?;
        let shortening = self.slot(key, |slot| slot.details.shortening(jitter)).unwrap_or_default();
        Ok(is_too_old(now.unix, connection.created_time()?, lifetime, shortening).then_some(Reason::MaxLifetime))
    }

    fn wants_lazy_ping(&self, key: Key, options: &Options, now: Moment) -> Outcome<bool> {
        if !options.is_case(&HEARTBEAT, Heartbeat::Lazy)? {
            return Ok(false);
        }
        let returned = self.slot(key, |slot| slot.details.since).unwrap_or_default();
        Ok(is_ping_due(now.monotonic, returned, options.number(&PING_AFTER)?))
    }

    /// For a connection that the pool holds. `None` if the test goes on in the background.
    pub(super) fn examine(
        &self,
        connection: &Connection,
        key: Key,
        limit: Nanos,
        test: impl Fn(&Connection) -> Outcome<bool> + 'static,
    ) -> Outcome<Option<bool>> {
        // An overridden getter may have forked since the pool took it.
        if self.phase(key) != Some(Phase::Checking) {
            return Ok(Some(false));
        }
        let (ours, left) = (connection.clone(), connection.clone());
        let late = move |pool: &Self, is_alive: Outcome<bool>, is_overdue: bool| {
            pool.change(|ledger| ledger.end_overdue(key));
            match is_alive {
                // It was its borrower who ran out of time, and not the driver.
                Ok(true) if !is_overdue => finally(pool.put_back(&left, key), || pool.serve_waiters()),
                is_alive => finally(is_alive.map(drop), || pool.evict(&left, key, Reason::PingFailed)),
            }
        };
        match self.call_driver(limit, move |_| test(&ours), late) {
            Ending::InTime(is_alive) => is_alive.map(Some),
            Ending::Left { waited, due } => {
                let reason = (waited.is_ok() && due <= limit).then_some(Reason::PingFailed);
                self.change(|ledger| ledger.leave_overdue(key, reason));
                waited.map(|()| None)
            }
        }
    }
}

impl Details {
    /// The fraction that `lifetimeJitter` takes off this connection's lifetime.
    pub(super) fn shortening(&self, jitter: f64) -> f64 {
        if jitter > 0.0 { f64::from(self.jitter) / f64::from(u16::MAX) * jitter.min(1.0) } else { 0.0 }
    }
}
