//! Dropping one connection. When the pool itself decides to, that is an eviction.

#![expect(clippy::disallowed_methods, reason = "it changes the ledger")]

use super::InHand;
use crate::connection::{DISCONNECT, Membership};
use crate::drivers::Trouble;
use crate::engine::{Phase, Reason};
use crate::enums::State;
use crate::exceptions::catch_error;
use crate::pool::any_pool::call_set_pool;
use crate::pool::books::Doubt;
use crate::pool::driver_call::CallEnd;
use crate::pool::members::DROP_CONNECTION;
use crate::pool::{holds, queue, total};
use crate::zend::{ObjectId, Outcome, finally};

impl InHand<'_> {
    /// Goes through any override of `dropConnection()`. What that throws is only logged.
    pub fn evict(self, reason: Reason) -> Outcome {
        if !self.step(|slot| slot.evict(reason)) {
            return Ok(());
        }
        let pool = self.pool;
        pool.holds().forget(self.key);
        let dropped = if pool.is_stock(&DROP_CONNECTION) { self.disconnect() } else { self.drop_through_override() };
        dropped.or_else(|thrown| pool.log_error("Error while closing connection", &catch_error(thrown)?))
    }

    pub fn evict_and_log(self, reason: Reason) -> Outcome {
        let event = match reason {
            _ if self.phase().is_none() => return Ok(()),
            Reason::MaxUses => "reach max uses and disconnected",
            Reason::Abandoned => "is abandoned and disconnected",
            Reason::IdleTimeout => "reach max idle timeout and disconnected",
            Reason::MaxLifetime => "reach max lifetime and disconnected",
            Reason::PingFailed => "lazy heartbeat ping failed and disconnected",
            _ => "closed",
        };
        let (pool, connection) = (self.pool, self.connection);
        self.evict(reason)?;
        pool.log_event(event, connection)
    }

    fn drop_through_override(self) -> Outcome {
        let Self { pool, connection, key } = self;
        let called = pool.run(&DROP_CONNECTION, &[connection.into()]);
        if self.phase() != Some(Phase::Evicting) {
            return called;
        }
        // It did not call the parent. It did the work itself, or threw first, or keeps the connection.
        let has_thrown = called.is_err();
        finally(called, || {
            let counted = total::read(pool).map(drop);
            let was_stacked = pool.books().is_stacked(key);
            if pool.books().change(|ledger| ledger.write_off(key)) {
                connection.set_membership(Membership::Dropped)?;
            } else if has_thrown || counted.is_err() {
                return finally(counted, || self.disconnect());
            } else {
                self.step(|slot| slot.leave_to_subclass());
            }
            let removed = if was_stacked { pool.store().remove(connection) } else { Ok(()) };
            finally(removed, || queue::serve(pool))
        })
    }

    /// The slot stays taken while the connection closes, and is freed whatever throws.
    pub fn disconnect(self) -> Outcome {
        let (pool, was_stacked) = (self.pool, self.pool.books().is_stacked(self.key));
        if !self.step(|slot| slot.begin_close()) {
            return Ok(());
        }
        pool.holds().forget(self.key);
        let unstacked = if was_stacked { pool.store().remove(self.connection) } else { Ok(()) };
        let unstacked = finally(unstacked, || self.spread_doubt());
        // A custom stack may have forked.
        if self.phase() != Some(Phase::Closing) {
            return unstacked;
        }
        finally(unstacked, || {
            let limit = pool.paused().deadline_of_task();
            match self.call_driver(limit, |it| it.connection.run(&DISCONNECT, &[]), |it, end, _| it.finish_close(end)) {
                CallEnd::InTime(outcome) => self.finish_close(outcome),
                CallEnd::Left { waited, .. } => finally(waited, || queue::serve(pool)),
            }
        })
    }

    fn finish_close(self, disconnected: Outcome) -> Outcome {
        let Self { pool, connection, key } = self;
        let mut outcome = finally(disconnected, || call_set_pool(connection, None));
        outcome = finally(outcome, || connection.set_state(State::Abandoned));
        outcome = finally(outcome, || pool.leak_map()?.map_or(Ok(()), |map| map.remove(connection)));
        if self.slot(|slot| slot.details.has_query_running) == Some(true) && !pool.gates().is_query_over(key) {
            self.details(|details| details.connection = ObjectId::default());
            holds::keep_slot_for_query(pool, key);
        } else {
            self.step(|slot| slot.finish_close());
        }
        outcome = finally(outcome, || connection.set_membership(Membership::Dropped));
        finally(outcome, || queue::slot_freed(pool))
    }

    /// One session that is dead or read-only casts doubt on the others to its server.
    fn spread_doubt(&self) -> Outcome {
        if self.connection.ready_made().is_none() {
            return Ok(());
        }
        let has_failed_ping = self.pool.books().drop_reason(self.key) == Some(Reason::PingFailed);
        let doubt = match self.connection.trouble()? {
            Some(Trouble::ReadOnly) => Doubt::ReadOnly,
            Some(Trouble::Dead) => Doubt::Dead,
            Some(Trouble::Silent) => Doubt::Silent,
            None if has_failed_ping => Doubt::Dead,
            None => return Ok(()),
        };
        // One that was being checked for this very doubt tells nothing new.
        if self.slot(|slot| slot.details.doubt) < Some(doubt) {
            let books = self.pool.books();
            for other in books.keys() {
                // One that is in use shows for itself whether the server answers.
                let is_idle = matches!(books.phase(other), Some(Phase::Idle | Phase::Held));
                books.doubt(other, if is_idle || doubt != Doubt::Silent { doubt } else { Doubt::Dead });
            }
        }
        Ok(())
    }
}
