//! Cleaning a connection that a borrower has returned.

use super::Pool;
use super::background::Ending;
use super::state::Doubt;
use crate::classes::connection::{Connection, PING};
use crate::classes::enums::State;
use crate::classes::options::{ON_CONNECT, ON_RESET, RESET_SESSION};
use crate::drivers::{Cleaned, Report, Trouble};
use crate::engine::{Key, NEVER, Reason};
use crate::exceptions::{catch_error, message_of};
use crate::zend::{Object, Outcome, Thrown, finally, frames};

/// A warning to log once the slot is settled: a logger that borrows may need that slot.
pub(super) type Complaint = Option<String>;

/// The options that a ready-made connection goes by.
pub struct SessionRules {
    pub resets_session: bool,
    pub on_connect: Option<Object>,
    pub on_reset: Option<Object>,
}

impl Default for SessionRules {
    fn default() -> Self {
        Self { resets_session: true, on_connect: None, on_reset: None }
    }
}

/// How a loan came to its end.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum LoanEnd {
    #[default]
    Released,
    /// An exception is destroying its lease.
    Unwinding,
    /// Its callback has thrown, so it is pinged too.
    Failed,
}

impl Pool {
    pub fn session_rules(&self) -> Outcome<SessionRules> {
        let options = self.options()?;
        Ok(SessionRules {
            resets_session: options.flag(&RESET_SESSION)?,
            on_connect: options.optional_object(&ON_CONNECT)?,
            on_reset: options.optional_object(&ON_RESET)?,
        })
    }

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
        let end = self.details(key, |details| std::mem::take(&mut details.loan_end)).unwrap_or_default();
        if !self.is_resettable(key)? || self.phase(key).is_none() {
            return Ok(None);
        }
        if self.trouble_of(connection)? == Some(Trouble::ReadOnly) {
            return Ok(Some(Reason::Error));
        }
        // A ready-made connection that is about to be dropped may still have a lost write to report.
        if self.slot(key, |slot| slot.drop_reason().is_some()) == Some(true) && connection.ready_made().is_none() {
            return Ok(None);
        }
        let mut blame = |thrown: Thrown, reason, what| {
            self.change(|ledger| ledger.mark(key, reason));
            *complaint = Some(format!("{what}: {}", message_of(&catch_error(thrown)?)?));
            Ok(Some(reason))
        };
        let may_return_early = end == LoanEnd::Released && connection.ready_made().is_some() && self.can_wait_here()?;
        let (ours, left) = (connection.clone(), connection.clone());
        let late = move |pool: &Self, outcome: Outcome<Report>, _| {
            pool.change(|ledger| ledger.end_overdue(key));
            finally(outcome.map(drop), || pool.evict(&left, key, Reason::ResetFailed))
        };
        let report = match self.call_driver(NEVER, move |pool| pool.run_resets(&ours, key, may_return_early), late) {
            Ending::InTime(Ok(_)) if connection.is_in(State::Abandoned)? => return Ok(Some(Reason::Abandoned)),
            Ending::InTime(Ok(report)) => report,
            Ending::InTime(Err(thrown)) => {
                return blame(thrown, Reason::ResetFailed, "Error while resetting connection");
            }
            Ending::Left { waited, .. } => {
                self.change(|ledger| ledger.leave_overdue(key, Some(Reason::ResetFailed)));
                return waited.map(|()| Some(Reason::ResetFailed));
            }
        };
        let has_shown_life = connection.stock(&PING).is_some() && (report.has_asked_server || !report.was_used);
        match report.cleaned {
            Cleaned::Impossible => self.change(|ledger| ledger.mark(key, Reason::ResetFailed)),
            Cleaned::Pending | Cleaned::Partly => self.doubt(key, Doubt::Unfinished),
            Cleaned::Wholly if end == LoanEnd::Failed && !has_shown_life => {
                return match self.examine(connection, key, NEVER, Connection::ping) {
                    Ok(is_alive) => Ok((is_alive != Some(true)).then_some(Reason::PingFailed)),
                    Err(thrown) => blame(thrown, Reason::PingFailed, "Error while pinging connection"),
                };
            }
            Cleaned::Wholly => {}
        }
        if report.has_rolled_back && end == LoanEnd::Released && !frames::is_in_finally_with_exception() {
            *complaint = Some(self.lost_write(key));
        }
        Ok(None)
    }

    pub fn lost_write(&self, key: Key) -> String {
        let serial = self.slot(key, |slot| slot.details.serial).unwrap_or_default();
        let message = format!("Connection {serial} was released with an open transaction, which was rolled back.");
        self.borrow_site(key).appended_to(message)
    }

    fn can_wait_here(&self) -> Outcome<bool> {
        self.stack()?.with_queue().map_or(Ok(false), |queue| queue.is_in_task())
    }

    fn run_resets(&self, connection: &Connection, key: Key, may_return_early: bool) -> Outcome<Report> {
        if let Some((link, this)) = connection.ready_made() {
            return link.clean(this, may_return_early);
        }
        if self.slot(key, |slot| slot.details.is_resettable) == Some(true) {
            connection.reset()?;
        }
        // `reset()` may have forked.
        if let Some(on_reset) = self.options()?.optional_object(&ON_RESET)?.filter(|_| self.phase(key).is_some()) {
            on_reset.call_closure(&[connection.into()])?;
        }
        Ok(Report { was_used: true, ..Report::default() })
    }
}
