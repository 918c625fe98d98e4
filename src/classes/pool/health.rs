//! Whether an idle connection may be lent.

use super::Pool;
use super::state::Details;
use crate::classes::connection::Connection;
use crate::classes::enums::{Heartbeat, State};
use crate::classes::options::{HEARTBEAT, IDLE_TIMEOUT, LIFETIME_JITTER, MAX_LIFETIME, Options, PING_AFTER};
use crate::engine::{Key, Phase, Reason, is_idle_too_long, is_ping_due, is_too_old};
use crate::os::clock;
use crate::zend::Outcome;
use crate::zend::clock::Moment;

impl Pool {
    /// Why the connection must not be lent. If a check throws, the connection is evicted.
    pub(super) fn find_fault(&self, connection: &Connection, key: Key) -> Outcome<Option<Reason>> {
        let examined = self.options().and_then(|options| {
            let now = Moment::now();
            let expiry = self.expiry(connection, key, &options, now)?;
            Ok((expiry, expiry.is_none() && self.wants_lazy_ping(key, &options, now)?))
        });
        match examined.map_err(|thrown| self.evict_after(thrown, connection, key, Reason::Error))? {
            (_, true) => match self.ping(connection, key) {
                Ok(is_alive) => Ok((!is_alive).then_some(Reason::PingFailed)),
                Err(thrown) => Err(self.evict_after(thrown, connection, key, Reason::PingFailed)),
            },
            (expiry, false) => Ok(expiry),
        }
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
        if lifetime <= 0 {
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

    /// For a connection that the pool holds. An overridden getter may have forked since it took it.
    pub(super) fn ping(&self, connection: &Connection, key: Key) -> Outcome<bool> {
        if self.phase(key) == Some(Phase::Checking) { connection.ping() } else { Ok(false) }
    }
}

impl Details {
    /// Forked workers start with the same generator, and must not expire in step.
    pub(super) fn draw_jitter(&mut self) {
        self.jitter = fastrand::Rng::with_seed(fastrand::u64(..) ^ clock::monotonic() as u64).u16(1..);
    }

    /// The fraction that `lifetimeJitter` takes off this connection's lifetime.
    pub(super) fn shortening(&self, jitter: f64) -> f64 {
        if jitter > 0.0 { f64::from(self.jitter) / f64::from(u16::MAX) * jitter.min(1.0) } else { 0.0 }
    }
}
