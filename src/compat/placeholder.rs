//! Waking a caller that waits inside a custom `pop()`, where only a push can.
//!
//! When a slot frees, the pool pushes a placeholder. The caller that pops it builds for itself, as one
//! from the queue does.

use super::pushing;
use super::state::{self, counts};
use crate::connection::{self, Connection, NativeConnection};
use crate::engine::Capacity;
use crate::enums::State;
use crate::exceptions::catch_error;
use crate::pool::hooks::store;
use crate::pool::object::Pool;
use crate::pool::{gating, waking};
use crate::stack::{NativeStack, Stack};
use crate::zend::declare::{Class, Kind, class, method};
use crate::zend::{Outcome, finally, request};

const PUSH_ATTEMPTS: u32 = 8;

pub static PLACEHOLDER: Class = Class {
    parent: Some(&connection::ABSTRACT_CONNECTION_BY_NAME),
    methods: &[
        method!(connection::CONNECT, |_: &NativeConnection, _| Ok(())),
        method!(connection::DISCONNECT, |_: &NativeConnection, _| Ok(())),
        method!(connection::IS_CONNECTED, |_: &NativeConnection, _| Ok(false)),
        method!(connection::PING, |_: &NativeConnection, _| Ok(false)),
    ],
    ..class(Kind::Sealed, connection::PLACEHOLDER_NAME)
};

pub fn wake_poppers(pool: &Pool, stack: &Stack) -> Outcome {
    if !state::may_have_poppers(pool) || stack.with_stock_pop().is_some() || request::is_tearing_down() {
        return Ok(());
    }
    let possible = counts(pool).possible_poppers.get();
    // Only the stack knows whether an override of the pool's pop() has gone straight to it.
    let is_worth_asking = possible > 0 && poppers_to_wake(pool, stack, possible)? > 0;
    let in_queue = || stack.with_queue().map_or(0, NativeStack::waiting);
    let count_others = || Ok(stack.waiting_count()?.saturating_sub(state::poppers(pool) + in_queue()));
    let counted = if is_worth_asking { count_others() } else { Ok(0) };
    // If the stack cannot say, a placeholder too many does less harm than a waiter that never wakes.
    let others = counted.as_ref().map_or(possible, |others| (*others).clamp(0, possible));
    finally(counted.map(drop), || push_placeholders(pool, stack, others))
}

fn push_placeholders(pool: &Pool, stack: &Stack, others: i64) -> Outcome {
    for _ in 0..poppers_to_wake(pool, stack, others)? {
        // Each push may run a waiter.
        if poppers_to_wake(pool, stack, others)? <= 0 || stack.is_unsafe_to_push()? {
            break;
        }
        push_placeholder(pool, stack)?;
    }
    Ok(())
}

fn poppers_to_wake(pool: &Pool, stack: &Stack, others: i64) -> Outcome<i64> {
    let (rules, demand) = (gating::rules(pool)?, waking::demand(pool, stack)?);
    Ok(pool.books().decide(&rules, None, |ledger, gates| {
        Capacity(ledger).poppers_to_wake(&demand, gates, state::poppers(pool) + others, store().stale(pool))
    }))
}

fn push_placeholder(pool: &Pool, stack: &Stack) -> Outcome {
    let placeholder = Connection::new(PLACEHOLDER.construct(&[])?);
    placeholder.disown();
    placeholder.set_state(State::Abandoned)?;
    let push = || {
        counts(pool).stale.update(|count| count + 1);
        pushing::push(pool, stack, &placeholder).inspect_err(|_| state::forget_stale(pool))
    };
    // Nothing else will wake the waiter, so a push that fails is tried again.
    let (mut outcome, mut is_pushed) = (Ok(()), false);
    for _ in 0..PUSH_ATTEMPTS {
        outcome = finally(outcome, || if is_pushed { Ok(()) } else { push().map(|()| is_pushed = true) });
    }
    outcome.or_else(|thrown| pool.log_error("Error while waking a waiter", &catch_error(thrown)?))
}
