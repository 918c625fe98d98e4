//! Getting a dropped connection out of the stack.
//!
//! `StackInterface` cannot remove one from the middle, so a custom stack is emptied and refilled.
//! Until then a borrower that pops the dropped connection passes over it.

use super::Ownership;
use crate::classes::connection::Connection;
use crate::classes::pool::Pool;
use crate::classes::pool::borrower::Borrower;
use crate::classes::stack::Stack;
use crate::engine::{Key, Ledger, Phase, Slot};
use crate::line::Place;
use crate::zend::frames::current_task;
use crate::zend::{Outcome, finally, for_all};

impl Pool {
    pub(in crate::classes::pool) fn unstack(&self, connection: &Connection, place: Place) -> Outcome {
        if let Some(stock) = self.stack()?.as_stock() {
            return stock.remove(connection, place);
        }
        self.sweep_one_more()
    }

    fn sweep_one_more(&self) -> Outcome {
        self.data().compat.stale.update(|stale| stale + 1);
        self.with_one_sweep(|| Ok(()))
    }

    /// After a push that threw, and may have stored its connection first. To take it for stored when it
    /// is not would strand a waiter, so the stack is asked.
    pub(in crate::classes::pool) fn count_leftovers(&self) -> Outcome {
        let before = self.stack_version();
        let is_left = self.held_by(&self.stack()?)? > self.ledger(Ledger::stacked);
        if !is_left || before != self.stack_version() {
            return Ok(());
        }
        self.sweep_one_more()
    }

    /// Runs `drops`, and sweeps once at the end however many there were.
    pub(in crate::classes::pool) fn with_one_sweep(&self, drops: impl FnOnce() -> Outcome) -> Outcome {
        let (sweepers, task) = (&self.data().compat.sweepers, current_task());
        if sweepers.borrow().contains(&task) {
            return drops();
        }
        sweepers.borrow_mut().push(task);
        let outcome = finally(drops(), || if self.stale() > 0 { self.sweep() } else { Ok(()) });
        sweepers.borrow_mut().retain(|other| *other != task);
        outcome
    }

    /// A sweep would hide the idle connections from a borrower, and could take its placeholder.
    fn is_anybody_borrowing(&self, stack: &Stack) -> bool {
        let in_queue = stack.with_queue().map_or(0, |queue| queue.waiting() + queue.granted());
        self.may_have_poppers() || in_queue + self.ledger(Ledger::permits) > 0
    }

    fn sweep(&self) -> Outcome {
        let stack = self.stack()?;
        if self.is_anybody_borrowing(&stack) || stack.is_out_of_reach()? {
            return Ok(());
        }
        let mut kept = Vec::new();
        let emptied = self.empty_into(&stack, &mut kept);
        // Pushing in order of arrival restores the stack, whichever end it pops from.
        kept.sort_by_key(|(stamp, _)| *stamp);
        let refill = |(_, connection): &(_, Connection)| match self.ownership(connection)? {
            Ownership::Ours(key) if self.is_staying(key) => self.push(connection, key),
            Ownership::Stray | Ownership::Foreign => stack.push(connection).map(drop),
            // It was dropped meanwhile, and counted as left in the stack.
            _ => {
                self.count_swept();
                Ok(())
            }
        };
        finally(finally(emptied, || for_all(&kept, refill)), || self.serve_waiters())
    }

    fn empty_into(&self, stack: &Stack, kept: &mut Vec<(Option<u64>, Connection)>) -> Outcome {
        let version = self.ledger(Ledger::version);
        for _ in 0..stack.count()? {
            if (kept.is_empty() && self.stale() == 0) || self.is_anybody_borrowing(stack) {
                return Ok(());
            }
            let Some(connection) = self.pop_idle(&mut Borrower::housekeeper(), None)? else { break };
            match self.ownership(&connection)? {
                Ownership::Ours(key) if self.is_staying(key) => kept.push((self.slot(key, Slot::stamp), connection)),
                Ownership::Stray | Ownership::Foreign => kept.push((None, connection)),
                Ownership::Ours(_) | Ownership::Dropped => self.count_swept(),
            }
        }
        // A push that threw may never have put its connection there.
        if version == self.ledger(Ledger::version) && !self.is_anybody_borrowing(stack) {
            self.data().compat.stale.set(0);
        }
        Ok(())
    }

    pub(in crate::classes::pool) fn count_swept(&self) {
        self.data().compat.stale.update(|stale| (stale - 1).max(0));
    }

    /// A lent connection in the stack was pushed there by a subclass.
    fn is_staying(&self, key: Key) -> bool {
        self.slot(key, |slot| slot.is_stacked() || slot.phase() == Phase::Lent) == Some(true)
    }
}
