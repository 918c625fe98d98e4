//! Dropping one connection. When the pool itself decides to, that is an eviction.

use std::convert::Infallible;

use super::Pool;
use super::background::Ending;
use super::compat::Ownership;
use super::handle::call_set_pool;
use crate::classes::connection::{Connection, Membership};
use crate::classes::enums::State;
use crate::engine::{Key, Phase, Reason, Refusal, Slot};
use crate::exceptions::{catch_error, message_of, refuse};
use crate::zend::{Object, Outcome, Thrown, finally};

impl Pool {
    pub(super) fn drop_connection(&self, connection: &Connection) -> Outcome {
        self.notice_fork()?;
        match self.ownership(connection)? {
            Ownership::Ours(key) => self.disconnect(connection, key),
            Ownership::Stray => self.disconnect(connection, self.adopt(connection)?),
            Ownership::Dropped => Ok(()),
            Ownership::Foreign => Err(refuse(Refusal::ForeignConnection)),
        }
    }

    /// The slot stays taken while the connection closes, and is freed whatever throws.
    pub(super) fn disconnect(&self, connection: &Connection, key: Key) -> Outcome {
        let place = self.place_in_stack(key);
        if !self.change(|ledger| ledger.begin_close(key)) {
            return Ok(());
        }
        self.data().held.forget(key);
        let unstacked = place.map_or(Ok(()), |place| self.unstack(connection, place));
        let unstacked = finally(unstacked, || self.spread_doubt(connection, key));
        // A custom stack may have forked.
        if self.phase(key) != Some(Phase::Closing) {
            return unstacked;
        }
        let (ours, left) = (connection.clone(), connection.clone());
        let late = move |pool: &Self, outcome, _| pool.finish_close(&left, key, outcome);
        finally(unstacked, || match self.call_driver(self.limit_of_task(), move |_| ours.disconnect(), late) {
            Ending::InTime(outcome) => self.finish_close(connection, key, outcome),
            Ending::Left { waited, .. } => finally(waited, || self.serve_waiters()),
        })
    }

    fn finish_close(&self, connection: &Connection, key: Key, disconnected: Outcome) -> Outcome {
        let mut outcome = finally(disconnected, || call_set_pool(connection, None));
        outcome = finally(outcome, || connection.set_state(State::Abandoned));
        outcome = finally(outcome, || self.leak_map()?.map_or(Ok(()), |map| map.remove(connection)));
        self.change(|ledger| ledger.finish_close(key));
        outcome = finally(outcome, || connection.set_membership(Membership::Dropped));
        finally(outcome, || self.slot_freed())
    }

    pub(super) fn slot_freed(&self) -> Outcome {
        finally(self.publish_total(), || self.serve_waiters())
    }

    /// Goes through any override of `dropConnection()`. What that throws is only logged.
    pub(super) fn evict(&self, connection: &Connection, key: Key, reason: Reason) -> Outcome {
        if !self.change(|ledger| ledger.evict(key, reason)) {
            return Ok(());
        }
        self.data().held.forget(key);
        let dropped = self.call_drop_connection(connection, key);
        dropped.or_else(|thrown| self.log_error("Error while closing connection", &catch_error(thrown)?))
    }

    /// Evicts because of an exception, which then goes on to the caller.
    pub(super) fn evict_after(&self, thrown: Thrown, connection: &Connection, key: Key, reason: Reason) -> Thrown {
        let reason = self.slot(key, Slot::drop_reason).flatten().unwrap_or(reason);
        let Err(thrown) = finally::<Infallible>(Err(thrown), || self.evict(connection, key, reason));
        thrown
    }

    pub(super) fn evict_and_log(&self, connection: &Connection, key: Key, reason: Reason) -> Outcome {
        let event = match reason {
            _ if self.phase(key).is_none() => return Ok(()),
            Reason::MaxUses => "reach max uses and disconnected",
            Reason::Abandoned => "is abandoned and disconnected",
            Reason::IdleTimeout => "reach max idle timeout and disconnected",
            Reason::MaxLifetime => "reach max lifetime and disconnected",
            Reason::PingFailed => "lazy heartbeat ping failed and disconnected",
            _ => "closed",
        };
        self.evict(connection, key, reason)?;
        self.log_event(event, connection)
    }

    pub(super) fn log_event(&self, event: &str, connection: &Connection) -> Outcome {
        match self.logger()? {
            Some(logger) => logger.info(format!("Connection {event}: {}", connection.serial()?)),
            None => Ok(()),
        }
    }

    pub(super) fn log_error(&self, what: &str, error: &Object) -> Outcome {
        self.warn(format!("{what}: {}", message_of(error)?), None)
    }
}
