//! Cleaning a connection that a borrower has returned.

use super::details::{Doubt, LoanEnd};
use super::driver_call::CallEnd;
use super::object::Pool;
use super::ready_made::cleaning;
use super::{closing, driver_call, health, report};
use crate::connection::{Connection, PING, RESET};
use crate::drivers::{Cleaned, Report, Trouble};
use crate::engine::{Key, NEVER, Reason};
use crate::enums::State;
use crate::exceptions::{catch_error, message_of};
use crate::options::ON_RESET;
use crate::stack;
use crate::zend::{Outcome, Thrown, finally, frames};

/// A warning to log once the slot is settled: a logger that borrows may need that slot.
pub type Complaint = Option<String>;

pub fn is_resettable(pool: &Pool, key: Key) -> Outcome<bool> {
    Ok(pool.books().slot(key, |slot| slot.details.is_resettable) == Some(true)
        || !pool.options()?.is_null(&ON_RESET)?)
}

/// Says why the connection has to go, if it does.
pub fn reset(pool: &Pool, connection: &Connection, key: Key, complaint: &mut Complaint) -> Outcome<Option<Reason>> {
    let end = pool.books().details(key, |details| std::mem::take(&mut details.loan_end)).unwrap_or_default();
    if !is_resettable(pool, key)? || pool.books().phase(key).is_none() {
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
        pool.change(|ledger| ledger.at(key).mark(reason));
        *complaint = Some(format!("{what}: {}", message_of(&catch_error(thrown)?)?));
        Ok(Some(reason))
    };
    let is_in_task = || pool.stack()?.with_queue().map_or(Ok(false), stack::is_in_task);
    let may_return_early = end == LoanEnd::Released && connection.ready_made().is_some() && is_in_task()?;
    let work = move |pool: &Pool, it: &Connection| run_resets(pool, it, key, may_return_early);
    let late = move |pool: &Pool, left: &Connection, outcome: Outcome<Report>, _| {
        pool.change(|ledger| ledger.at(key).end_overdue());
        finally(outcome.map(drop), || closing::evict(pool, left, key, Reason::ResetFailed))
    };
    let report = match driver_call::run(pool, connection, NEVER, work, late) {
        CallEnd::InTime(Ok(_)) if connection.is_in(State::Abandoned)? => return Ok(Some(Reason::Abandoned)),
        CallEnd::InTime(Ok(report)) => report,
        CallEnd::InTime(Err(thrown)) => {
            return blame(thrown, Reason::ResetFailed, "Error while resetting connection");
        }
        CallEnd::Left { waited, .. } => {
            pool.change(|ledger| ledger.at(key).leave_overdue(Some(Reason::ResetFailed)));
            return waited.map(|()| Some(Reason::ResetFailed));
        }
    };
    let has_shown_life = connection.stock(&PING).is_some() && (report.has_asked_server || !report.was_used);
    match report.cleaned {
        Cleaned::Impossible => pool.change(|ledger| ledger.at(key).mark(Reason::ResetFailed)),
        Cleaned::Pending | Cleaned::Partly => pool.books().doubt(key, Doubt::Unfinished),
        Cleaned::Wholly if end == LoanEnd::Failed && !has_shown_life => {
            return match health::examine(pool, connection, key, NEVER, Connection::ping) {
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

fn run_resets(pool: &Pool, connection: &Connection, key: Key, may_return_early: bool) -> Outcome<Report> {
    if let Some(this) = connection.ready_made() {
        return cleaning::clean(this, may_return_early);
    }
    if pool.books().slot(key, |slot| slot.details.is_resettable) == Some(true) {
        connection.run(&RESET, &[])?;
    }
    // `reset()` may have forked.
    if let Some(on_reset) = pool.options()?.optional_object(&ON_RESET)?.filter(|_| pool.books().phase(key).is_some()) {
        on_reset.call_closure(&[connection.into()])?;
    }
    Ok(Report { was_used: true, ..Report::default() })
}
