//! Dropping one connection. When the pool itself decides to, that is an eviction.

use super::any_pool::call_set_pool;
use super::details::Doubt;
use super::driver_call::CallEnd;
use super::hooks::{steps, store};
use super::object::Pool;
use super::{driver_call, waking};
use crate::connection::{Connection, DISCONNECT, Membership};
use crate::drivers::Trouble;
use crate::engine::{Key, Phase, Reason};
use crate::enums::State;
use crate::exceptions::catch_error;
use crate::zend::{ObjectId, Outcome, Thrown, finally};

/// The slot stays taken while the connection closes, and is freed whatever throws.
pub fn disconnect(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    let was_stacked = pool.books().is_stacked(key);
    if !pool.change(|ledger| ledger.at(key).begin_close()) {
        return Ok(());
    }
    pool.holds().forget(key);
    let unstacked = if was_stacked { store().remove(pool, connection) } else { Ok(()) };
    let unstacked = finally(unstacked, || spread_doubt(pool, connection, key));
    // A custom stack may have forked.
    if pool.books().phase(key) != Some(Phase::Closing) {
        return unstacked;
    }
    let late = move |pool: &Pool, left: &Connection, outcome, _| finish_close(pool, left, key, outcome);
    finally(unstacked, || {
        let limit = pool.paused().deadline_of_task();
        match driver_call::run(pool, connection, limit, |_, it| it.run(&DISCONNECT, &[]), late) {
            CallEnd::InTime(outcome) => finish_close(pool, connection, key, outcome),
            CallEnd::Left { waited, .. } => finally(waited, || waking::serve(pool)),
        }
    })
}

fn finish_close(pool: &Pool, connection: &Connection, key: Key, disconnected: Outcome) -> Outcome {
    let mut outcome = finally(disconnected, || call_set_pool(connection, None));
    outcome = finally(outcome, || connection.set_state(State::Abandoned));
    outcome = finally(outcome, || pool.leak_map()?.map_or(Ok(()), |map| map.remove(connection)));
    let has_query_running = pool.books().slot(key, |slot| slot.details.has_query_running) == Some(true);
    if has_query_running && !pool.gates().is_query_over(key) {
        pool.books().details(key, |details| details.connection = ObjectId::default());
        pool.holds().add_query(key);
        pool.chores().make_due();
    } else {
        pool.change(|ledger| ledger.at(key).finish_close());
    }
    outcome = finally(outcome, || connection.set_membership(Membership::Dropped));
    finally(outcome, || waking::slot_freed(pool))
}

/// Goes through any override of `dropConnection()`. What that throws is only logged.
pub fn evict(pool: &Pool, connection: &Connection, key: Key, reason: Reason) -> Outcome {
    if !pool.change(|ledger| ledger.at(key).evict(reason)) {
        return Ok(());
    }
    pool.holds().forget(key);
    let dropped = steps().drop_connection(pool, connection, key);
    dropped.or_else(|thrown| pool.log_error("Error while closing connection", &catch_error(thrown)?))
}

/// Evicts because of an exception, which then goes on to the caller.
pub fn evict_after(pool: &Pool, thrown: Thrown, connection: &Connection, key: Key, reason: Reason) -> Thrown {
    let reason = pool.books().drop_reason(key).unwrap_or(reason);
    thrown.after(|| evict(pool, connection, key, reason))
}

pub fn evict_and_log(pool: &Pool, connection: &Connection, key: Key, reason: Reason) -> Outcome {
    let event = match reason {
        _ if pool.books().phase(key).is_none() => return Ok(()),
        Reason::MaxUses => "reach max uses and disconnected",
        Reason::Abandoned => "is abandoned and disconnected",
        Reason::IdleTimeout => "reach max idle timeout and disconnected",
        Reason::MaxLifetime => "reach max lifetime and disconnected",
        Reason::PingFailed => "lazy heartbeat ping failed and disconnected",
        _ => "closed",
    };
    evict(pool, connection, key, reason)?;
    pool.log_event(event, connection)
}

/// One session that is dead or read-only casts doubt on the others to its server.
fn spread_doubt(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    if connection.ready_made().is_none() {
        return Ok(());
    }
    let has_failed_ping = pool.books().drop_reason(key) == Some(Reason::PingFailed);
    let doubt = match connection.trouble()? {
        Some(Trouble::ReadOnly) => Doubt::ReadOnly,
        Some(Trouble::Dead) => Doubt::Dead,
        Some(Trouble::Silent) => Doubt::Silent,
        None if has_failed_ping => Doubt::Dead,
        None => return Ok(()),
    };
    // One that was being checked for this very doubt tells nothing new.
    if pool.books().slot(key, |slot| slot.details.doubt) < Some(doubt) {
        for other in pool.books().keys() {
            // One that is in use shows for itself whether the server answers.
            let is_idle = matches!(pool.books().phase(other), Some(Phase::Idle | Phase::Held));
            pool.books().doubt(other, if is_idle || doubt != Doubt::Silent { doubt } else { Doubt::Dead });
        }
    }
    Ok(())
}
