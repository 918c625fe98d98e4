//! Whether an idle connection may be lent.

use super::Pool;
use super::state::Note;
use crate::classes::connection::Accessors;
use crate::classes::enums::{Heartbeat, State};
use crate::classes::options::{HEARTBEAT, IDLE_TIMEOUT, LIFETIME_JITTER, MAX_LIFETIME, Options, PING_AFTER};
use crate::engine::{Key, Reason, Slot, is_idle_too_long, is_too_old};
use crate::zend::Outcome;
use crate::zend::clock::{self, Moment};
use crate::zend::hint::{likely, unlikely};

impl Pool {
    /// Why the connection must not be lent. If a check throws, the connection is dropped.
    #[inline(always)]
    pub(super) fn find_fault(
        &self,
        connection: Accessors,
        key: Key,
        options: &Options,
        now: Moment,
    ) -> Outcome<Option<Reason>> {
        let mut blame = Reason::Error;
        let fault = match self.expiry(connection, key, options, now) {
            Ok(None) => match self.is_ping_due(key, options, now) {
                Ok(false) => return Ok(None),
                Ok(true) => {
                    blame = Reason::PingFailed;
                    connection.ping().map(|is_alive| (!is_alive).then_some(blame))
                }
                Err(thrown) => Err(thrown),
            },
            Ok(Some(_)) if self.slot(key, Slot::is_fresh) == Some(true) => Ok(None),
            expired => expired,
        };
        fault.map_err(|thrown| self.discard_after(thrown, &connection, key, blame))
    }

    #[inline(always)]
    pub(super) fn expiry(
        &self,
        connection: Accessors,
        key: Key,
        options: &Options,
        now: Moment,
    ) -> Outcome<Option<Reason>> {
        if unlikely(connection.is_in(State::Abandoned)?) {
            return Ok(Some(Reason::Abandoned));
        }
        if unlikely(is_idle_too_long(now.unix, connection.last_time()?, options.int(&IDLE_TIMEOUT)?)) {
            return Ok(Some(Reason::IdleTimeout));
        }
        let lifetime = options.int(&MAX_LIFETIME)?;
        let is_old = unlikely(lifetime > 0)
            && is_too_old(now.unix, connection.created_time()?, lifetime, self.shortening(key, options)?);
        Ok(is_old.then_some(Reason::MaxLifetime))
    }

    #[inline(always)]
    fn is_ping_due(&self, key: Key, options: &Options, now: Moment) -> Outcome<bool> {
        if likely(!options.is_case(&HEARTBEAT, Heartbeat::Lazy)?) {
            return Ok(false);
        }
        let grace = options.number(&PING_AFTER)?;
        let now = now.as_nanoseconds();
        let is_trusted = |slot: &Slot<Note>| slot.is_fresh() || clock::seconds_between(slot.note.since, now) < grace;
        Ok(self.slot(key, is_trusted) != Some(true))
    }

    /// The fraction that jitter takes off this connection's lifetime.
    #[inline(never)]
    fn shortening(&self, key: Key, options: &Options) -> Outcome<f64> {
        let jitter = options.number(&LIFETIME_JITTER)?;
        if jitter.is_nan() || jitter <= 0.0 {
            return Ok(0.0);
        }
        let share = self.note(key, |note| {
            if note.jitter == 0 {
                // Forked workers start with the same generator, and must not expire in step.
                let seed = fastrand::u64(..) ^ clock::monotonic().to_bits();
                note.jitter = fastrand::Rng::with_seed(seed).u16(1..);
            }
            f64::from(note.jitter) / f64::from(u16::MAX)
        });
        Ok(share.unwrap_or_default() * jitter.min(1.0))
    }
}
