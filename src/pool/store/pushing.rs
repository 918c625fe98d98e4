//! Calling a `push()` that userland may have a hand in.

use super::Store;
use crate::connection::Connection;
use crate::engine::{Phase, Reason, Slots};
use crate::pool::hand::InHand;
use crate::pool::queue;
use crate::stack::{self, Stack};
use crate::zend::{Outcome, Thrown};

impl Store<'_> {
    /// For a connection that the ledger already has as stacked: a waiter may get it during the call.
    pub(in crate::pool) fn push(self, hand: InHand) -> Outcome {
        if let Err(thrown) = self.pool.stack().and_then(|stack| self.push_onto(&stack, hand.connection())) {
            return Err(self.give_up_on_push(thrown, hand));
        }
        self.pool.books().finish_push(hand.key());
        Ok(())
    }

    pub(super) fn push_onto(self, stack: &Stack, connection: &Connection) -> Outcome {
        if stack.as_stock().is_some() {
            return stack.push(connection);
        }
        let pushed = self.counts.pushing.adding(1, || stack.push(connection));
        // A `SingleStack` has lost whatever it held before.
        let Some(single) = stack.native().filter(|_| stack.is_single() && pushed.is_ok()) else { return pushed };
        self.counts.stale.set((stack::len(single)? - self.pool.slots(Slots::stacked)).max(0));
        pushed
    }

    /// Nobody can say whether the stack has the connection, so it goes, unless it has come out again.
    fn give_up_on_push(self, thrown: Thrown, hand: InHand) -> Thrown {
        let is_unclaimed = matches!(hand.phase(), Some(Phase::Idle | Phase::Ready));
        if matches!(hand.phase(), None | Some(Phase::Closing)) {
            // It was dropped during the push, and counted as left in the stack.
            self.forget_stale();
        } else if !hand.doubt_push() {
            return thrown;
        }
        let evict = || if is_unclaimed { hand.evict(Reason::Error) } else { Ok(()) };
        thrown.after(evict).after(|| self.recount()).after(|| queue::serve(self.pool))
    }

    /// A push that threw may have stored its connection first.
    fn recount(self) -> Outcome {
        let before = self.version();
        let is_left = self.len(&self.pool.stack()?)? > self.pool.slots(Slots::stacked);
        if is_left && before == self.version() { self.sweep_one_more() } else { Ok(()) }
    }
}
