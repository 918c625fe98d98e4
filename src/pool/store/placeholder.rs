//! Waking a caller that waits inside a custom `pop()`, where only a push can.
//!
//! When a slot frees, the pool pushes a placeholder. The caller that pops it builds for itself, as one
//! from the queue does.

use super::Store;
use crate::connection::{self, Connection, NativeConnection};
use crate::engine::Capacity;
use crate::enums::State;
use crate::exceptions::catch_error;
use crate::pool::{gates, queue};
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

impl Store<'_> {
    pub(in crate::pool) fn wake_poppers(self, stack: &Stack) -> Outcome {
        if !self.may_have_poppers() || stack.with_stock_pop().is_some() || request::is_tearing_down() {
            return Ok(());
        }
        let possible = self.counts.possible_poppers.get();
        // Only the stack knows whether an override of the pool's pop() has gone straight to it.
        let is_worth_asking = possible > 0 && self.poppers_to_wake(stack, possible)? > 0;
        let in_queue = || stack.with_queue().map_or(0, NativeStack::waiting);
        let count_others = || Ok(stack.waiting_count()?.saturating_sub(self.poppers() + in_queue()));
        let counted = if is_worth_asking { count_others() } else { Ok(0) };
        // If the stack cannot say, a placeholder too many does less harm than a waiter that never wakes.
        let others = counted.as_ref().map_or(possible, |others| (*others).clamp(0, possible));
        finally(counted.map(drop), || self.push_placeholders(stack, others))
    }

    fn push_placeholders(self, stack: &Stack, others: i64) -> Outcome {
        for _ in 0..self.poppers_to_wake(stack, others)? {
            // Each push may run a waiter.
            if self.poppers_to_wake(stack, others)? <= 0 || stack.is_unsafe_to_push()? {
                break;
            }
            self.push_placeholder(stack)?;
        }
        Ok(())
    }

    fn poppers_to_wake(self, stack: &Stack, others: i64) -> Outcome<i64> {
        let (rules, demand) = (gates::rules(self.pool)?, queue::demand(self.pool, stack)?);
        Ok(self.pool.books().consult(&rules, None, |ledger, gates| {
            Capacity(ledger).poppers_to_wake(&demand, gates, self.poppers() + others, self.stale())
        }))
    }

    fn push_placeholder(self, stack: &Stack) -> Outcome {
        let placeholder = Connection::new(PLACEHOLDER.construct(&[])?);
        placeholder.disown();
        placeholder.set_state(State::Abandoned)?;
        let push = || {
            self.counts.stale.update(|count| count + 1);
            self.push_onto(stack, &placeholder).inspect_err(|_| self.forget_stale())
        };
        // Nothing else will wake the waiter, so a push that fails is tried again.
        let (mut outcome, mut is_pushed) = (Ok(()), false);
        for _ in 0..PUSH_ATTEMPTS {
            outcome = finally(outcome, || if is_pushed { Ok(()) } else { push().map(|()| is_pushed = true) });
        }
        outcome.or_else(|thrown| self.pool.log_error("Error while waking a waiter", &catch_error(thrown)?))
    }
}
