//! Cleaning a connection that a borrower has returned.

use super::Pool;
use super::background::Ending;
use crate::classes::connection::Connection;
use crate::classes::enums::State;
use crate::classes::exceptions::catch_error;
use crate::classes::options::ON_RESET;
use crate::engine::{Key, NEVER, Reason};
use crate::zend::{Object, Outcome, Thrown, finally};

/// An error to log once the slot is free: a logger that borrows may need that slot.
pub(super) type Complaint = Option<(&'static str, Object)>;

impl Pool {
    pub(super) fn is_resettable(&self, key: Key) -> Outcome<bool> {
        Ok(self.slot(key, |slot| slot.details.is_resettable) == Some(true) || !self.options()?.is_null(&ON_RESET)?)
    }

    /// Says why the connection has to go, if it does.
    pub(super) fn reset(
        &self,
        connection: &Connection,
        key: Key,
        complaint: &mut Complaint,
    ) -> Outcome<Option<Reason>> {
        let is_suspect = self.details(key, |details| std::mem::take(&mut details.is_suspect)) == Some(true);
        if !self.is_resettable(key)?
            || self.phase(key).is_none()
            || self.slot(key, |it| it.drop_reason().is_some()) == Some(true)
        {
            return Ok(None);
        }
        let mut blame = |thrown: Thrown, reason, what| {
            self.change(|ledger| ledger.mark(key, reason));
            *complaint = Some((what, catch_error(thrown)?));
            Ok(Some(reason))
        };
        let (ours, left) = (connection.clone(), connection.clone());
        let late = move |pool: &Self, outcome: Outcome, _| {
            pool.change(|ledger| ledger.end_overdue(key));
            finally(outcome, || pool.evict(&left, key, Reason::ResetFailed))
        };
        match self.call_driver(NEVER, move |pool| pool.run_resets(&ours, key), late) {
            Ending::InTime(Ok(())) if connection.is_in(State::Abandoned)? => Ok(Some(Reason::Abandoned)),
            Ending::InTime(Ok(())) if is_suspect => match self.ping(connection, key, NEVER) {
                Ok(is_alive) => Ok((is_alive != Some(true)).then_some(Reason::PingFailed)),
                Err(thrown) => blame(thrown, Reason::PingFailed, "Error while pinging connection"),
            },
            Ending::InTime(Ok(())) => Ok(None),
            Ending::InTime(Err(thrown)) => blame(thrown, Reason::ResetFailed, "Error while resetting connection"),
            Ending::Left { waited, .. } => {
                self.change(|ledger| ledger.leave_overdue(key, Some(Reason::ResetFailed)));
                waited.map(|()| Some(Reason::ResetFailed))
            }
        }
    }

    fn run_resets(&self, connection: &Connection, key: Key) -> Outcome {
        if self.slot(key, |slot| slot.details.is_resettable) == Some(true) {
            connection.reset()?;
        }
        match self.options()?.optional_object(&ON_RESET)? {
            // `reset()` may have forked.
            Some(on_reset) if self.phase(key).is_some() => on_reset.call_closure(&[connection.into()]).map(drop),
            _ => Ok(()),
        }
    }
}
