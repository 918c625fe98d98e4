//! Dropping one connection, at userland's request or by the pool's own decision.

use std::convert::Infallible;

use super::standing::Standing;
use super::{DROP_CONNECTION, Pool};
use crate::classes::connection::{Connection, Membership};
use crate::classes::enums::State;
use crate::classes::exceptions::{message_of, refuse};
use crate::engine::{Key, Phase, Reason, Refusal, Slot};
use crate::zend::{Object, Outcome, Thrown, catch, finally};

impl Pool {
    pub(super) fn drop_connection(&self, connection: &Connection) -> Outcome {
        self.notice_fork()?;
        match self.standing(connection)? {
            Standing::Member(key) => self.disconnect(connection, key),
            Standing::Stray => self.disconnect(connection, self.adopt(connection)?),
            Standing::Gone => Ok(()),
            Standing::Foreign => Err(refuse(Refusal::ForeignConnection)),
        }
    }

    /// The slot stays taken while the connection closes, and is freed whatever throws.
    fn disconnect(&self, connection: &Connection, key: Key) -> Outcome {
        let place = self.place_in_stack(key);
        if !self.ledger(|ledger| ledger.begin_close(key)) {
            return Ok(());
        }
        let mut outcome = place.map_or(Ok(()), |place| self.unstack(connection, place));
        outcome = finally(outcome, || connection.disconnect());
        outcome = finally(outcome, || connection.set_pool(None));
        outcome = finally(outcome, || connection.resolve().set_state(State::Abandoned));
        outcome = finally(outcome, || self.leak_map()?.map_or(Ok(()), |map| map.remove(connection)));
        self.ledger(|ledger| ledger.finish_close(key));
        outcome = finally(outcome, || connection.set_membership(Membership::Dropped));
        outcome = finally(outcome, || self.publish_total());
        finally(outcome, || self.serve_waiters())
    }

    /// The pool's own drop. It goes through any override, and what that throws is only logged.
    #[cold]
    #[inline(never)]
    pub(super) fn discard(&self, connection: &Connection, key: Key, reason: Reason) -> Outcome {
        if !self.ledger(|ledger| ledger.condemn(key, reason)) {
            return Ok(());
        }
        let dropped = match self.is_stock(&DROP_CONNECTION) {
            true => self.disconnect(connection, key),
            false => self.drop_through_override(connection, key),
        };
        dropped.or_else(|thrown| self.log_error("Error while closing connection", &catch(thrown)?))
    }

    fn drop_through_override(&self, connection: &Connection, key: Key) -> Outcome {
        let called = self.run(&DROP_CONNECTION, &[connection.into()]);
        if self.phase(key) != Some(Phase::Retiring) {
            return called;
        }
        // It did not call the parent. It did the work itself, or threw first, or keeps the connection.
        let has_thrown = called.is_err();
        finally(called, || {
            let place = self.place_in_stack(key);
            let counted = self.total().map(drop);
            if self.ledger(|ledger| ledger.write_off(key)) {
                connection.set_membership(Membership::Dropped)?;
            } else if has_thrown || counted.is_err() {
                return finally(counted, || self.disconnect(connection, key));
            } else {
                self.ledger(|ledger| ledger.hand_over(key));
            }
            let removed = place.map_or(Ok(()), |place| self.unstack(connection, place));
            finally(removed, || self.serve_waiters())
        })
    }

    /// Discards a connection because of an exception, which then goes on to the caller.
    #[cold]
    #[inline(never)]
    pub(super) fn discard_after(&self, thrown: Thrown, connection: &Connection, key: Key, reason: Reason) -> Thrown {
        let reason = self.slot(key, Slot::fate).flatten().unwrap_or(reason);
        let Err(thrown) = finally::<Infallible>(Err(thrown), || self.discard(connection, key, reason));
        thrown
    }

    /// Discards a connection, and logs why.
    #[cold]
    #[inline(never)]
    pub(super) fn retire(&self, connection: &Connection, key: Key, reason: Reason) -> Outcome {
        let event = match reason {
            Reason::MaxUses => "reach max uses and disconnected",
            Reason::Abandoned => "is abandoned and disconnected",
            Reason::IdleTimeout => "reach max idle timeout and disconnected",
            Reason::MaxLifetime => "reach max lifetime and disconnected",
            Reason::PingFailed => "lazy heartbeat ping failed and disconnected",
            _ => "closed",
        };
        self.discard(connection, key, reason)?;
        self.log_event(event, connection)
    }

    pub(super) fn log_event(&self, event: &str, connection: &Connection) -> Outcome {
        match self.logger()? {
            Some(logger) => logger.info(format!("Connection {event}: {}", connection.resolve().serial()?)),
            None => Ok(()),
        }
    }

    pub(super) fn log_error(&self, what: &str, error: &Object) -> Outcome {
        match self.logger()? {
            Some(logger) => logger.warning(format!("{what}: {}", message_of(error)?)),
            None => Ok(()),
        }
    }
}
