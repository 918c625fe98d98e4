//! Whether an idle connection may be lent.

use super::InHand;
use crate::connection::Connection;
use crate::drivers::Check;
use crate::drivers::errors::catch_failure;
use crate::engine::{Nanos, Phase, Reason, is_idle_too_long, is_ping_due, is_too_old};
use crate::enums::{Heartbeat, State};
use crate::options::{
    DEFAULT_IDLE_TIMEOUT, HEARTBEAT, IDLE_TIMEOUT, LIFETIME_JITTER, MAX_LIFETIME, Options, PING_AFTER,
};
use crate::pool::books::Doubt;
use crate::pool::driver_call::CallEnd;
use crate::pool::queue;
use crate::pool::ready_made::{cleaning, opening};
use crate::zend::clock::Moment;
use crate::zend::{Outcome, finally};

/// The `maxLifetime` of `pool()`.
pub const READY_MADE_LIFETIME: i64 = 1800;

pub enum Health {
    Good,
    Expired(Reason),
    /// Only [`InHand::check`] can tell.
    Unknown {
        wants_ping: bool,
    },
}

impl InHand<'_> {
    /// For one that is about to be lent. Nothing is sent.
    pub fn health(&self) -> Outcome<Health> {
        let (options, now) = (self.pool.options()?, Moment::now());
        if let Some(reason) = self.expiry(&options, now)? {
            return Ok(Health::Expired(reason));
        }
        let wants_ping = self.wants_lazy_ping(&options, now)? || self.connection.may_have_ended();
        Ok(if wants_ping || self.pool.books().is_in_doubt(self.key) {
            Health::Unknown { wants_ping }
        } else {
            Health::Good
        })
    }

    pub fn expiry(&self, options: &Options, now: Moment) -> Outcome<Option<Reason>> {
        let Self { pool, connection, key } = *self;
        if pool.gates().is_host_wide() && pool.gates().has_ended(key) {
            return Ok(pool.books().drop_reason(key).or(Some(Reason::Yielded)));
        }
        if connection.is_in(State::Abandoned)? {
            return Ok(Some(Reason::Abandoned));
        }
        // The defaults of `pool()` spare a database in memory, which closing would destroy.
        let is_exempt = |limit, default| limit == default && pool.chores().is_ready_made() && connection.is_in_memory();
        let (last_time, idle_timeout) = (connection.last_time()?, options.int(&IDLE_TIMEOUT)?);
        if is_idle_too_long(now.unix, last_time, idle_timeout) && !is_exempt(idle_timeout, DEFAULT_IDLE_TIMEOUT) {
            return Ok(Some(Reason::IdleTimeout));
        }
        let lifetime = options.int(&MAX_LIFETIME)?;
        if lifetime <= 0 || is_exempt(lifetime, READY_MADE_LIFETIME) {
            return Ok(None);
        }
        let jitter = options.number(&LIFETIME_JITTER)?;
        let shortening = self.slot(|slot| slot.details.shortening(jitter)).unwrap_or_default();
        Ok(is_too_old(now.unix, connection.created_time()?, lifetime, shortening).then_some(Reason::MaxLifetime))
    }

    fn wants_lazy_ping(&self, options: &Options, now: Moment) -> Outcome<bool> {
        if !options.is_case(&HEARTBEAT, Heartbeat::Lazy)? {
            return Ok(false);
        }
        let returned = self.slot(|slot| slot.details.since).unwrap_or_default();
        Ok(is_ping_due(now.monotonic, returned, options.number(&PING_AFTER)?))
    }

    /// Pings it if that is wanted, and clears any doubt about it. `None` if that goes on in the background.
    pub fn check(&self, limit: Nanos, wants_ping: bool) -> Outcome<Option<bool>> {
        let doubt = self.slot(|slot| slot.details.doubt).unwrap_or_default();
        let is_sound = self.examine(limit, move |connection| clear_doubt(connection, doubt, wants_ping))?;
        // A graver doubt may have come up meanwhile.
        if doubt != Doubt::None && is_sound == Some(true) && self.slot(|slot| slot.details.doubt) == Some(doubt) {
            self.details(|details| details.doubt = Doubt::None);
        }
        Ok(is_sound)
    }

    pub(super) fn examine(
        &self,
        limit: Nanos,
        test: impl Fn(&Connection) -> Outcome<bool> + 'static,
    ) -> Outcome<Option<bool>> {
        // An overridden getter may have forked since the pool took it.
        if self.phase() != Some(Phase::Checking) {
            return Ok(Some(false));
        }
        let late = |left: InHand, is_alive: Outcome<bool>, is_overdue: bool| {
            left.end_overdue();
            match is_alive {
                // It was its borrower who ran out of time, and not the driver.
                Ok(true) if !is_overdue => left.put_back_and_serve(),
                is_alive => finally(is_alive.map(drop), || left.evict(Reason::PingFailed)),
            }
        };
        match self.call_driver(limit, move |it| test(it.connection), late) {
            CallEnd::InTime(is_alive) => is_alive.map(Some),
            CallEnd::Left { waited, due } => {
                self.leave_overdue((waited.is_ok() && due <= limit).then_some(Reason::PingFailed));
                waited.map(|()| None)
            }
        }
    }

    pub fn put_back_and_serve(self) -> Outcome {
        let pool = self.pool;
        finally(self.put_back(), || queue::serve(pool))
    }
}

/// Whether a connection that is in doubt can be lent.
fn clear_doubt(connection: &Connection, doubt: Doubt, wants_ping: bool) -> Outcome<bool> {
    let Some(this) = connection.ready_made() else {
        return if wants_ping { connection.ping() } else { Ok(true) };
    };
    let is_clean =
        doubt != Doubt::Silent && cleaning::finish(this).or_else(|thrown| catch_failure(thrown).map(|_| false))?;
    Ok(is_clean
        && (doubt != Doubt::ReadOnly || opening::check(this, Check::Writable)?)
        && (!(wants_ping || doubt == Doubt::Dead || connection.may_have_ended()) || connection.ping()?))
}
