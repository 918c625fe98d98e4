//! Giving a waiter its verdict.

use super::object::{Flavour, NativeStack};
use super::{fiber, store, swoole};
use crate::engine::{Key, Verdict};
use crate::exceptions::report_uncaught;
use crate::zend::{Outcome, request};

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
        _ => fiber::resume_fiber(stack, waiter),
    }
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
pub fn hand_over(stack: &NativeStack) -> Outcome {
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
    if let Some((pool, owner)) = stack.owner() {
        return owner.serve(&pool);
    }
    while store::len(stack)? > stack.granted() && grant_first(stack)? {}
    Ok(())
}

/// Looks at the waiters once the caller has yielded.
pub fn serve_after_yield(stack: &NativeStack) -> Outcome {
    let serve = stack.callback(|stack| report_uncaught(serve(stack)))?;
    match stack.flavour() {
        Flavour::Swoole => swoole::defer(stack, serve),
        _ => fiber::delay_on_scheduler(stack, 0.0, serve).map(drop),
    }
}
