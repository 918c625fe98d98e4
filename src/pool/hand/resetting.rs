//! Cleaning a connection that a borrower has returned.

use super::InHand;
use crate::connection::{Connection, PING, RESET};
use crate::drivers::{Cleaned, Report, Trouble};
use crate::engine::{NEVER, Reason};
use crate::enums::State;
use crate::exceptions::{catch_error, message_of};
use crate::options::ON_RESET;
use crate::pool::books::{Doubt, LoanEnd};
use crate::pool::driver_call::CallEnd;
use crate::pool::ready_made::cleaning;
use crate::pool::report;
use crate::stack;
use crate::zend::{Outcome, Thrown, finally, frames};

/// A warning to log once the slot is settled: a logger that borrows may need that slot.
pub type Complaint = Option<String>;

impl InHand<'_> {
    pub fn is_resettable(&self) -> Outcome<bool> {
        Ok(self.slot(|slot| slot.details.is_resettable) == Some(true) || !self.pool.options()?.is_null(&ON_RESET)?)
    }

    /// Says why the connection has to go, if it does.
    pub(super) fn reset(&self, complaint: &mut Complaint) -> Outcome<Option<Reason>> {
        let Self { pool, connection, key } = *self;
        let end = self.details(|details| std::mem::take(&mut details.loan_end)).unwrap_or_default();
        if !self.is_resettable()? || self.phase().is_none() {
            return Ok(None);
        }
        if connection.trouble()? == Some(Trouble::ReadOnly) {
            return Ok(Some(Reason::Error));
        }
        // A ready-made connection that is about to be dropped may still have a lost write to report.
        if pool.books().drop_reason(key).is_some() && connection.ready_made().is_none() {
            return Ok(None);
        }
        let mut blame = |thrown: Thrown, reason, what| {
            self.mark(reason);
            *complaint = Some(format!("{what}: {}", message_of(&catch_error(thrown)?)?));
            Ok(Some(reason))
        };
        let is_in_task = || pool.stack()?.with_queue().map_or(Ok(false), stack::is_in_task);
        let may_return_early = end == LoanEnd::Released && connection.ready_made().is_some() && is_in_task()?;
        let late = |left: InHand, outcome: Outcome<Report>, _| {
            left.end_overdue();
            finally(outcome.map(drop), || left.evict(Reason::ResetFailed))
        };
        let report = match self.call_driver(NEVER, move |it| it.run_resets(may_return_early), late) {
            CallEnd::InTime(Ok(_)) if connection.is_in(State::Abandoned)? => return Ok(Some(Reason::Abandoned)),
            CallEnd::InTime(Ok(report)) => report,
            CallEnd::InTime(Err(thrown)) => {
                return blame(thrown, Reason::ResetFailed, "Error while resetting connection");
            }
            CallEnd::Left { waited, .. } => {
                self.leave_overdue(Some(Reason::ResetFailed));
                return waited.map(|()| Some(Reason::ResetFailed));
            }
        };
        let has_shown_life = connection.stock(&PING).is_some() && (report.has_asked_server || !report.was_used);
        if report.cleaned == Cleaned::Pending {
            pool.chores().note_left_reset();
        }
        match report.cleaned {
            Cleaned::Impossible => self.mark(Reason::ResetFailed),
            Cleaned::Pending | Cleaned::Partly => pool.books().doubt(key, Doubt::Unfinished),
            Cleaned::Wholly if end == LoanEnd::Failed && !has_shown_life => {
                return match self.examine(NEVER, Connection::ping) {
                    Ok(is_alive) => Ok((is_alive != Some(true)).then_some(Reason::PingFailed)),
                    Err(thrown) => blame(thrown, Reason::PingFailed, "Error while pinging connection"),
                };
            }
            Cleaned::Wholly => {}
        }
        if report.has_rolled_back && end == LoanEnd::Released && !frames::is_in_finally_with_exception() {
            *complaint = Some(report::lost_write(pool, key));
        }
        Ok(None)
    }

    fn run_resets(&self, may_return_early: bool) -> Outcome<Report> {
        if let Some(this) = self.connection.ready_made() {
            return cleaning::clean(this, may_return_early);
        }
        if self.slot(|slot| slot.details.is_resettable) == Some(true) {
            self.connection.run(&RESET, &[])?;
        }
        // `reset()` may have forked.
        if let Some(on_reset) = self.pool.options()?.optional_object(&ON_RESET)?.filter(|_| self.phase().is_some()) {
            on_reset.call_closure(&[self.connection.into()])?;
        }
        Ok(Report { was_used: true, ..Report::default() })
    }
}
