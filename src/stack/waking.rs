//! Giving a waiter its verdict.

use super::object::{Flavour, NativeStack};
use super::{store, swoole, tasks};
use crate::engine::{Key, Verdict};
use crate::exceptions::report_uncaught;
use crate::runtime::scheduler::RESUME;
use crate::zend::declare::ERROR;
use crate::zend::{Callback, Outcome, catch, check, finally, request, rethrow};

/// Gives a waiter its verdict, unless it has one. It runs after the caller yields.
pub fn wake(stack: &NativeStack, waiter: Key, verdict: Verdict) -> Outcome {
    try_wake(stack, waiter, verdict).map(drop)
}

/// False if its task cannot be resumed, and so has lost any grant.
#[inline(always)]
fn try_wake(stack: &NativeStack, waiter: Key, verdict: Verdict) -> Outcome<bool> {
    if !stack.decide(waiter, verdict) || request::is_tearing_down() {
        return Ok(true);
    }
    match stack.flavour() {
        Flavour::Swoole => swoole::resume_coroutine(stack, waiter).map(|()| true),
        // An exception that is pending already must not pass for the scheduler's refusal.
        _ if let Err(thrown) = check() => Err(thrown.after(|| resume_fiber(stack, waiter).map(drop))),
        _ => resume_fiber(stack, waiter),
    }
}

fn resume_fiber(stack: &NativeStack, waiter: Key) -> Outcome<bool> {
    let resume = || stack.suspended_task(waiter).map_or(Ok(()), |task| stack.scheduler()?.run(&RESUME, &[task]));
    let Err(thrown) = resume() else { return Ok(true) };
    let error = catch(thrown)?;
    if error.is_a(&ERROR) {
        // Something else is waking it, or nothing can. Either way its grant must not be held.
        stack.data().queue.borrow_mut().revoke(waiter);
        return Ok(false);
    }
    // This one is the caller's own, as from a signal handler. It may have come before the wake-up.
    finally(Err(rethrow(error)), resume)
}

/// False if nobody waits.
pub fn grant_first(stack: &NativeStack) -> Outcome<bool> {
    loop {
        let Some((_, waiter)) = stack.data().queue.borrow().first() else { return Ok(false) };
        if try_wake(stack, waiter, Verdict::Granted)? {
            return Ok(true);
        }
    }
}

/// As [`grant_first`], but on Swoole the waiter may run before this returns.
#[inline(always)]
pub fn grant_first_at_once(stack: &NativeStack) -> Outcome {
    let first = stack.data().queue.borrow().first();
    match first.filter(|_| stack.flavour() == Flavour::Swoole && swoole::may_resume_at_once(stack)) {
        Some((_, waiter)) if stack.decide(waiter, Verdict::Granted) => swoole::resume_at_once(stack, waiter),
        Some(_) => Ok(()),
        None => grant_first(stack).map(drop),
    }
}

pub fn serve(stack: &NativeStack) -> Outcome {
    if stack.waiting() == 0 {
        return Ok(());
    }
    if let Some(owner) = stack.owner() {
        return owner.serve();
    }
    while store::len(stack)? > stack.granted() && grant_first(stack)? {}
    Ok(())
}

/// Looks at the waiters once the caller has yielded.
pub fn serve_after_yield(stack: &NativeStack) -> Outcome {
    tasks::defer(stack, Callback::on(stack, |stack| report_uncaught(serve(stack)))?)
}
