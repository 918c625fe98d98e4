//! Waking a caller that waits inside a custom `pop()`, where only a push can.
//!
//! When a slot frees, the pool pushes a placeholder. The caller that pops it builds for itself, as one
//! from the queue does.

use crate::classes::connection::{self, Connection, Stock};
use crate::classes::enums::State;
use crate::classes::pool::Pool;
use crate::classes::stack::{NativeStack, Stack};
use crate::engine::Ledger;
use crate::exceptions::catch_error;
use crate::zend::declare::{Class, Kind, class, method};
use crate::zend::{Outcome, finally, request};

const PUSH_ATTEMPTS: u32 = 8;

pub static PLACEHOLDER: Class = Class {
    parent: Some(&connection::ABSTRACT_CONNECTION_BY_NAME),
    methods: &[
        method!(connection::CONNECT, |_: &Stock, _| Ok(())),
        method!(connection::DISCONNECT, |_: &Stock, _| Ok(())),
        method!(connection::IS_CONNECTED, |_: &Stock, _| Ok(false)),
        method!(connection::PING, |_: &Stock, _| Ok(false)),
    ],
    ..class(Kind::Sealed, connection::PLACEHOLDER_NAME)
};

impl Pool {
    pub(in crate::classes::pool) fn wake_poppers(&self, stack: &Stack) -> Outcome {
        if !self.may_have_poppers() || stack.with_stock_pop().is_some() || request::is_tearing_down() {
            return Ok(());
        }
        let possible = self.data().compat.possible_poppers.get();
        // Only the stack knows whether an override of the pool's pop() has gone straight to it.
        let is_worth_asking = possible > 0 && self.poppers_to_wake(stack, possible)? > 0;
        let in_queue = || stack.with_queue().map_or(0, NativeStack::waiting);
        let others =
            if is_worth_asking { stack.waiting_count()?.saturating_sub(self.poppers() + in_queue()) } else { 0 };
        for _ in 0..self.poppers_to_wake(stack, others.clamp(0, possible))? {
            // Each push may run a waiter.
            if self.poppers_to_wake(stack, others.clamp(0, possible))? <= 0 || stack.is_unsafe_to_push()? {
                break;
            }
            self.push_placeholder(stack)?;
        }
        Ok(())
    }

    fn poppers_to_wake(&self, stack: &Stack, others: i64) -> Outcome<i64> {
        let (rules, demand) = (self.rules()?, self.demand(stack)?);
        Ok(self.decide(&rules, None, |ledger, gates| {
            ledger.poppers_to_wake(&demand, gates, self.poppers() + others, self.stale())
        }))
    }

    fn recount_single(&self, stack: &Stack) -> Outcome {
        let held = stack.native().map_or(Ok(0), NativeStack::len)?;
        self.data().compat.stale.set((held - self.ledger(Ledger::stacked)).max(0));
        Ok(())
    }

    fn push_placeholder(&self, stack: &Stack) -> Outcome {
        let placeholder = Connection::new(PLACEHOLDER.construct(&[])?);
        placeholder.disown();
        placeholder.set_state(State::Abandoned)?;
        let stale = &self.data().compat.stale;
        let push = || {
            stale.update(|count| count + 1);
            stack.push(&placeholder).map(drop).inspect_err(|_| stale.update(|count| (count - 1).max(0)))
        };
        // Nothing else will wake the waiter, so a push that fails is tried again.
        let (mut outcome, mut is_pushed, version) = (Ok(()), false, self.ledger(Ledger::version));
        for _ in 0..PUSH_ATTEMPTS {
            outcome = finally(outcome, || if is_pushed { Ok(()) } else { push().map(|()| is_pushed = true) });
        }
        if stack.is_single() {
            // A connection may have come in during the push, and one of the two has had to go.
            self.change(|ledger| ledger.reclaim_lost_since(version));
            outcome = finally(outcome, || self.publish_total().and_then(|()| self.recount_single(stack)));
        }
        outcome.or_else(|thrown| self.log_error("Error while waking a waiter", &catch_error(thrown)?))
    }
}
