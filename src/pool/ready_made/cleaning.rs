//! Resetting a ready-made connection's session.
//!
//! At a release the order is `reset()`, `onReset`, and the return to the set-up. So that the last undoes
//! what the others did, and all three cost one round trip, `reset()` then only ends the transaction.

use super::{SessionRules, closing, rules_of};
use crate::connection::link::{Cleanliness, Link, Open, SetupStage};
use crate::connection::{NativeConnection, RESET};
use crate::drivers::errors::unmasked;
use crate::drivers::{Check, Cleaned, Report, Reset, Scope};
use crate::exceptions::POOL_EXCEPTION;
use crate::os::clock;
use crate::pool::Pool;
use crate::pool::report::lost_write;
use crate::zend::Outcome;
use crate::zend::frames::current_task;

/// `reset()`.
pub fn reset(this: &NativeConnection) -> Outcome {
    let (link, rules) = (Link::of(this), rules_of(this)?.unwrap_or_default());
    if link.cleaner.get() == Some(current_task()) {
        let scope = if rules.resets_session { Scope::Transaction } else { Scope::Transactions };
        let report = reset_if_dirty(this, &rules, scope, false)?;
        link.early_report.update(|earlier| after(earlier, report));
        return Ok(());
    }
    let report = reset_if_dirty(this, &rules, full_scope(&rules), false)?;
    // The caller may still have the handle.
    link.current(this)
        .filter(|open| open.is_held)
        .into_iter()
        .for_each(|it| it.state.cleanliness.set(Cleanliness::Dirty));
    match report.cleaned {
        Cleaned::Impossible => closing::disconnect(this),
        Cleaned::Partly => Err(POOL_EXCEPTION
            .throw("The session cannot be reset while a statement has unread rows. Read them all, or unset it.")),
        Cleaned::Wholly | Cleaned::Pending => Ok(()),
    }
}

fn full_scope(rules: &SessionRules) -> Scope {
    if rules.resets_session { Scope::Session } else { Scope::Transactions }
}

fn after(earlier: Report, later: Report) -> Report {
    Report {
        cleaned: if earlier.cleaned == Cleaned::Impossible { earlier.cleaned } else { later.cleaned },
        has_rolled_back: earlier.has_rolled_back || later.has_rolled_back,
        has_asked_server: earlier.has_asked_server || later.has_asked_server,
        was_used: earlier.was_used || later.was_used,
        needs_on_connect: later.needs_on_connect,
    }
}

/// All that follows a loan.
pub fn clean(this: &NativeConnection, may_return_early: bool) -> Outcome<Report> {
    let (link, rules) = (Link::of(this), rules_of(this)?.unwrap_or_default());
    link.state().into_iter().for_each(|state| state.needs_second_look.set(false));
    let outer = link.cleaner.replace(Some(current_task()));
    let report = run_hooks(this, &rules).and_then(|early| match early {
        None => reset_if_dirty(this, &rules, full_scope(&rules), may_return_early),
        Some(early) if early.cleaned == Cleaned::Impossible => Ok(early),
        Some(early) if !rules.resets_session && !has_lost_role(this)? => Ok(early),
        Some(early) => Ok(after(early, reset_if_dirty(this, &rules, Scope::Session, may_return_early)?)),
    });
    link.cleaner.set(outer);
    let report = report?;
    let is_unfinished = report.cleaned != Cleaned::Wholly || (rules.resets_session && link.has_holder(this));
    link.state().into_iter().for_each(|state| state.needs_second_look.set(is_unfinished));
    Ok(report)
}

/// `None` if the application has none, or if they must wait until a result has been read.
fn run_hooks(this: &NativeConnection, rules: &SessionRules) -> Outcome<Option<Report>> {
    let link = Link::of(this);
    let is_blocked =
        |open: Open| rules.resets_session && open.is_held && open.driver().condition().is_blocked_by_result;
    if (this.is_stock(&RESET) && rules.on_reset.is_none()) || link.current(this).is_some_and(is_blocked) {
        return Ok(None);
    }
    link.current(this).iter().try_for_each(Open::refuse_if_out_of_reach)?;
    // Their holder may free them while a hook is waiting for the server.
    link.state().filter(|_| rules.resets_session).into_iter().for_each(|state| state.driver.expire_statements());
    link.early_report.take();
    if this.is_stock(&RESET) { reset(this) } else { this.run(&RESET, &[]) }?;
    // `reset()` may have forked.
    if let Some(on_reset) = &rules.on_reset
        && link.early_report.get().cleaned != Cleaned::Impossible
        && rules_of(this)?.is_some()
    {
        on_reset.call_closure(&[this.into()])?;
    }
    Ok(Some(link.early_report.take()))
}

/// Even a session that is to keep its state must not keep the rights that a `DISCARD ALL` has given it.
fn has_lost_role(this: &NativeConnection) -> Outcome<bool> {
    let open = Link::of(this).current(this).filter(|open| open.state.cleanliness.get() == Cleanliness::Dirty);
    open.map_or(Ok(false), |open| open.driver().check(&open.handle, Check::SameRole).map(|is_same| !is_same))
}

fn reset_if_dirty(
    this: &NativeConnection,
    rules: &SessionRules,
    scope: Scope,
    may_return_early: bool,
) -> Outcome<Report> {
    let link = Link::of(this);
    let Some(open) = link.current(this) else { return Ok(Report::default()) };
    link.generation.update(|generation| generation + 1);
    if open.driver().is_out_of_step() || !finish_pending(&open)? {
        return Ok(Report::of(Cleaned::Impossible));
    }
    if scope == Scope::Session {
        open.remove_other_properties()?;
    }
    if !open.is_dirty()? {
        return Ok(Report::default());
    }
    open.refuse_if_out_of_reach()?;
    open.state.cleanliness.set(Cleanliness::Dirty);
    let setup = open.state.setup.get();
    let must_repeat = scope == Scope::Session && setup == SetupStage::Known { has_on_connect: true };
    let on_connect = rules.on_connect.as_ref().filter(|_| must_repeat);
    let may_return_early = may_return_early && on_connect.is_none() && !open.is_held;
    let reset = Reset { scope, is_held: open.is_held, may_return_early };
    let mut report = Report { was_used: true, ..open.driver().reset(&open.handle, reset).map_err(unmasked)? };
    // A subclass that counts nested transactions would stay inside one.
    let may_miscount = rules.resets_session && report.has_rolled_back && open.overrides_rollback();
    if may_miscount || (scope == Scope::Session && setup == SetupStage::Unknown) {
        report.cleaned = Cleaned::Impossible;
    }
    // Even a session that is only partly clean has lost its role, and its holder can still use it.
    if let Some(on_connect) = on_connect.filter(|_| report.needs_on_connect && report.cleaned != Cleaned::Impossible) {
        on_connect.call_closure(&[this.into()])?;
    }
    match report.cleaned {
        Cleaned::Wholly if scope != Scope::Transaction => open.mark_clean(),
        Cleaned::Pending => open.state.cleanliness.set(Cleanliness::Pending),
        _ => {}
    }
    Ok(report)
}

/// False if the reset has not worked.
pub fn finish_pending(open: &Open) -> Outcome<bool> {
    if open.state.cleanliness.get() != Cleanliness::Pending {
        return Ok(true);
    }
    open.refuse_if_out_of_reach()?;
    open.state.cleanliness.set(Cleanliness::Dirty);
    let is_clean = open.driver().finish_reset(&open.handle).map_err(unmasked)? == Cleaned::Wholly;
    if is_clean {
        open.mark_clean();
    }
    Ok(is_clean)
}

/// Does what [`clean`] left for later, and undoes what a kept handle has done since. False if it cannot be lent.
pub fn finish(this: &NativeConnection) -> Outcome<bool> {
    let link = Link::of(this);
    let Some(open) = link.current(this).filter(|open| open.state.needs_second_look.take()) else { return Ok(true) };
    let began = clock::monotonic();
    let is_finished = if open.driver().is_out_of_step() { Ok(false) } else { finish_pending(&open) };
    link.note_answer(matches!(is_finished, Ok(true)), began);
    if !is_finished? {
        return Ok(false);
    }
    if open.is_held {
        open.refuse_if_out_of_reach()?;
        open.driver().reset(&open.handle, Reset { is_held: true, ..Reset::of(Scope::Results) })?;
    }
    if !open.is_dirty()? {
        return Ok(true);
    }
    drop(open);
    let report = clean(this, false)?;
    link.state().into_iter().for_each(|state| state.needs_second_look.set(false));
    if let Some((pool, key)) = Pool::home_of(this).filter(|_| report.has_rolled_back) {
        pool.warn(lost_write(&pool, key), None)?;
    }
    Ok(report.cleaned == Cleaned::Wholly)
}
