//! Whether an idle connection may be lent.

use super::Pool;
use super::standing::Candidate;
use super::visit::Visit;
use crate::classes::connection::Connection;
use crate::classes::enums::{Heartbeat, State};
use crate::classes::options::{HEARTBEAT, IDLE_TIMEOUT, LIFETIME_JITTER, MAX_LIFETIME, Options, PING_AFTER};
use crate::engine::{Key, Reason, Slot, is_idle_too_long, is_too_old};
use crate::zend::Outcome;
use crate::zend::clock::{self, Moment};

impl Pool {
    /// Drops a candidate that fails.
    #[inline(always)]
    pub(super) fn passes_checks(&self, visit: &mut Visit, candidate: &Candidate) -> Outcome<bool> {
        let Candidate { connection, key, is_fresh } = candidate;
        let fault = if *is_fresh { None } else { self.find_fault(connection, *key, visit.now())? };
        // It may have been dropped or retired while it was being checked.
        match fault.or_else(|| self.slot(*key, Slot::fate).unwrap_or(Some(Reason::Error))) {
            None => Ok(true),
            Some(reason) => self.reject(visit, connection, *key, reason).map(|()| false),
        }
    }

    #[cold]
    fn reject(&self, visit: &mut Visit, connection: &Connection, key: Key, reason: Reason) -> Outcome {
        self.delegate(visit, || self.retire(connection, key, reason))?;
        self.ledger(|ledger| ledger.drop_claim(&mut visit.turn));
        self.refuse_if_shut_down()
    }

    #[inline(always)]
    fn find_fault(&self, connection: &Connection, key: Key, now: Moment) -> Outcome<Option<Reason>> {
        let mut blame = Reason::Error;
        let fault = self.options().and_then(|options| {
            if let Some(reason) = self.expiry(connection, key, &options, now)? {
                return Ok(Some(reason));
            }
            blame = Reason::PingFailed;
            let is_dead = self.is_ping_due(key, &options, now)? && !connection.ping()?;
            Ok(is_dead.then_some(blame))
        });
        fault.map_err(|thrown| self.discard_after(thrown, connection, key, blame))
    }

    #[inline(always)]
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
        let is_old =
            lifetime > 0 && is_too_old(now.unix, connection.created_time()?, lifetime, self.shortening(key, options)?);
        Ok(is_old.then_some(Reason::MaxLifetime))
    }

    #[inline(always)]
    fn is_ping_due(&self, key: Key, options: &Options, now: Moment) -> Outcome<bool> {
        if options.case::<Heartbeat>(&HEARTBEAT)? != Heartbeat::Lazy {
            return Ok(false);
        }
        let grace = options.number(&PING_AFTER)?;
        let rested = || self.note(key, |note| now.seconds_since(note.since));
        Ok(!(grace > 0.0 && rested().is_some_and(|seconds| seconds < grace)))
    }

    /// The fraction that jitter takes off this connection's lifetime.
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
