//! Getting a dropped connection out of the stack.
//!
//! `StackInterface` cannot remove one from the middle, so a custom stack is emptied and refilled.
//! Until then a borrower that pops the dropped connection passes over it.

use super::Store;
use crate::connection::Connection;
use crate::engine::{Key, Phase, Slots};
use crate::pool::borrow::Housekeeper;
use crate::pool::ownership::{self, Ownership};
use crate::pool::queue;
use crate::stack::Stack;
use crate::zend::{Outcome, finally, for_all};

impl Store<'_> {
    pub(super) fn sweep_one_more(self) -> Outcome {
        self.counts.stale.update(|stale| stale + 1);
        self.in_one_batch(|| Ok(()))
    }

    pub(super) fn sweep(self) -> Outcome {
        let (pool, stack, mut kept) = (self.pool, self.pool.stack()?, Vec::new());
        if self.is_anybody_borrowing(&stack) || stack.is_out_of_reach()? {
            return Ok(());
        }
        let emptied = self.empty_into(&stack, &mut kept);
        // Pushing in order of arrival restores the stack, whichever end it pops from.
        kept.sort_by_key(|(stamp, _)| *stamp);
        let refill = |(_, connection): &(_, Connection)| match ownership::of(pool, connection)? {
            Ownership::Ours(key) if self.is_staying(key) => self.push(pool.in_hand(connection, key)),
            Ownership::Stray | Ownership::Foreign => stack.push(connection),
            // It was dropped meanwhile, and counted as left in the stack.
            _ => {
                self.forget_stale();
                Ok(())
            }
        };
        finally(finally(emptied, || for_all(&kept, refill)), || queue::serve(pool))
    }

    /// A sweep would hide the idle connections from a borrower, and could take its placeholder.
    fn is_anybody_borrowing(self, stack: &Stack) -> bool {
        let in_queue = stack.with_queue().map_or(0, |queue| queue.waiting() + queue.granted());
        self.may_have_poppers() || in_queue + self.pool.ledger(|ledger| ledger.permits().count()) > 0
    }

    fn empty_into(self, stack: &Stack, kept: &mut Vec<(Option<u64>, Connection)>) -> Outcome {
        let (pool, version) = (self.pool, self.pool.slots(Slots::version));
        for _ in 0..stack.count()? {
            if (kept.is_empty() && self.stale() == 0) || self.is_anybody_borrowing(stack) {
                return Ok(());
            }
            let Some(connection) = Housekeeper::new(pool).pop_idle(None)? else { break };
            match ownership::of(pool, &connection)? {
                Ownership::Ours(key) if self.is_staying(key) => {
                    kept.push((pool.books().slot(key, |slot| slot.stamp), connection))
                }
                Ownership::Stray | Ownership::Foreign => kept.push((None, connection)),
                Ownership::Ours(_) | Ownership::Dropped => self.forget_stale(),
            }
        }
        // A push that threw may never have put its connection there.
        if version == pool.slots(Slots::version) && self.counts.pushing.get() == 0 && !self.is_anybody_borrowing(stack)
        {
            self.counts.stale.set(0);
        }
        Ok(())
    }

    /// A lent connection in the stack was pushed there by a subclass.
    fn is_staying(self, key: Key) -> bool {
        self.pool.books().slot(key, |slot| slot.is_stacked || slot.phase == Phase::Lent) == Some(true)
    }
}
