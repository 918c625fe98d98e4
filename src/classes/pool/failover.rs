//! One session that is dead or read-only casts doubt on the others to its server.

use super::Pool;
use super::state::Doubt;
use crate::classes::connection::Connection;
use crate::drivers::Trouble;
use crate::engine::{Key, Reason, Slot};
use crate::zend::Outcome;

impl Pool {
    pub(super) fn trouble_of(&self, connection: &Connection) -> Outcome<Option<Trouble>> {
        connection.ready_made().map_or(Ok(None), |(link, this)| link.trouble(this))
    }

    /// Has the connection checked before it is next lent.
    pub(super) fn doubt(&self, key: Key, doubt: Doubt) {
        self.details(key, |details| details.doubt = details.doubt.max(doubt));
    }

    /// For a connection that is about to be closed.
    pub(super) fn spread_doubt(&self, connection: &Connection, key: Key) -> Outcome {
        if connection.ready_made().is_none() {
            return Ok(());
        }
        let has_failed_ping = self.slot(key, Slot::drop_reason).flatten() == Some(Reason::PingFailed);
        let doubt = match self.trouble_of(connection)? {
            Some(Trouble::ReadOnly) => Doubt::ReadOnly,
            Some(Trouble::Dead) => Doubt::Dead,
            None if has_failed_ping => Doubt::Dead,
            None => return Ok(()),
        };
        // One that was being checked for this very doubt tells nothing new.
        if self.slot(key, |slot| slot.details.doubt) < Some(doubt) {
            self.keys().into_iter().for_each(|other| self.doubt(other, doubt));
        }
        Ok(())
    }
}

/// Whether a connection that is in doubt can be lent.
pub(super) fn clear_doubt(connection: &Connection, doubt: Doubt, wants_ping: bool) -> Outcome<bool> {
    let Some((link, this)) = connection.ready_made() else {
        return if wants_ping { connection.ping() } else { Ok(true) };
    };
    let is_clean =
        link.finish_cleaning(this).or_else(|thrown| crate::drivers::errors::catch_failure(thrown).map(|_| false))?;
    Ok(is_clean
        && (doubt != Doubt::ReadOnly || link.is_writable(this)?)
        && (!(wants_ping || doubt == Doubt::Dead) || connection.ping()?))
}
