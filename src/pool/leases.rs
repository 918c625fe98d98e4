//! The pool's side of a `Lease`, whose destructor must never suspend.

use super::details::LoanEnd;
use super::members::DROP_CONNECTION;
use super::object::Pool;
use super::waking::Wake;
use super::{closing, housekeeping, loans, outage, releasing, resetting};
use crate::connection::{Connection, RESET};
use crate::engine::{Key, Loan, Reason};
use crate::exceptions::report_uncaught;
use crate::options::{DRIVER_TIMEOUT, ON_RESET, RESET_SESSION};
use crate::peers::COROUTINE;
use crate::runtime::coroutine::{is_in_coroutine, without_suspending};
use crate::runtime::task::TaskMark;
use crate::stack::{self, Stack};
use crate::zend::frames::current_task;
use crate::zend::{Callback, Instance, Native, Outcome, finally, request};

pub fn begin_lease(pool: &Pool, loan: Loan) {
    pool.books().details(loan.key, |details| details.is_leased = true);
}

pub fn end_lease(pool: &Pool, connection: &Connection, loan: Option<Loan>, end: LoanEnd, must_drop: bool) -> Outcome {
    finally(end_leased_loan(pool, connection, loan, end, must_drop), || outage::tell_of_closing(pool))
}

fn end_leased_loan(pool: &Pool, connection: &Connection, loan: Option<Loan>, end: LoanEnd, must_drop: bool) -> Outcome {
    if loan.is_some_and(|loan| !pool.books().is_current(loan)) {
        return Ok(());
    }
    if let Some(loan) = loan {
        if end == LoanEnd::Failed && (must_drop || !loans::may_outlive_error(pool, loan.key)?) {
            return closing::evict(pool, connection, loan.key, Reason::Error);
        }
        pool.books().details(loan.key, |details| (details.loan_end, details.is_leased) = (end, false));
    }
    // The pool may be garbage too, and then nobody would close the connection later.
    if !(must_drop || pool.is_destructed() || connection.is_destructed()) {
        return loans::end_loan(pool, connection, loan, Wake::Later);
    }
    let dropped = pool.run(&DROP_CONNECTION, &[connection.into()]);
    loans::evict_if_still_lent(pool, dropped, connection, loan)
}

/// Runs `end` for a lease that is being destroyed: here if that cannot suspend, and otherwise in a task.
pub fn end_destroyed_lease<T: Native>(
    pool: &Pool,
    (lease, connection, loan): (&Instance<T>, &Connection, Option<Loan>),
    end: impl Fn(&Instance<T>) -> Outcome + Clone + 'static,
) -> Outcome {
    let Some(loan) = loan.filter(|loan| pool.books().is_current(*loan)) else {
        return without_suspending(lease, end);
    };
    if is_in_coroutine()? {
        return note_releaser(pool, connection, loan.key).and_then(|()| without_suspending(lease, end));
    }
    // Its reset may work only in a coroutine, and there will be no more.
    let is_from_a_task = pool.books().slot(loan.key, |slot| slot.details.borrower) != Some(Some(current_task()));
    if request::is_shutting_down() && is_from_a_task && COROUTINE.loaded().is_some() {
        request::keep(connection.clone().into());
        return Ok(());
    }
    let stack = pool.stored_stack();
    match stack.as_ref().and_then(Stack::with_queue).filter(|_| !request::is_shutting_down()) {
        Some(queue) if stack::is_in_task(queue)? && may_suspend_at_release(pool, connection, loan.key)? => {
            if pool.options()?.flag(&RESET_SESSION)? {
                connection.expire_statements();
            }
            pool.chores().add_destroyed_lease(Callback::on(lease, end)?.into());
            let task = Callback::on(pool, |pool| report_uncaught(housekeeping::take_back_unreported(pool)))?;
            note_releaser(pool, connection, loan.key).and_then(|()| stack::spawn_when_possible(queue, task))
        }
        _ => end(lease),
    }
}

/// Under Fibers, the drivers of the ready-made connections never do.
fn may_suspend_at_release(pool: &Pool, connection: &Connection, key: Key) -> Outcome<bool> {
    let options = pool.options()?;
    Ok(match connection.ready_made() {
        Some(this) => !this.is_stock(&RESET) || !options.is_null(&ON_RESET)? || options.number(&DRIVER_TIMEOUT)? > 0.0,
        None => {
            resetting::is_resettable(pool, key)?
                || releasing::is_worn_out(pool, connection)?
                || pool.books().is_shut_down()
        }
    })
}

/// Has this task count as the releaser, though another will release in its place.
fn note_releaser(pool: &Pool, connection: &Connection, key: Key) -> Outcome {
    pool.holds().replace_releaser(key, connection.is_held().then(TaskMark::current).transpose()?);
    Ok(())
}
