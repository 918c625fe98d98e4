//! Getting a dropped connection out of the stack.
//!
//! `StackInterface` cannot remove one from the middle, so a custom stack is emptied and refilled.
//! Until then a borrower that pops the dropped connection passes over it.

use super::Pool;
use super::standing::Standing;
use crate::classes::connection::Connection;
use crate::classes::stack::Stack;
use crate::engine::{Key, Phase, Place, Slot};
use crate::zend::{Outcome, finally};

impl Pool {
    pub(super) fn place_in_stack(&self, key: Key) -> Option<Place> {
        self.slot(key, |slot| slot.is_stacked().then_some(slot.note.place))?
    }

    pub(super) fn unstack(&self, connection: &Connection, place: Place) -> Outcome {
        if let Some(native) = self.stack()?.transparent() {
            return native.remove(connection, place);
        }
        self.data().stale.update(|stale| stale + 1);
        self.with_one_sweep(|| Ok(()))
    }

    /// Runs `drops`, and sweeps once at the end however many there were.
    pub(super) fn with_one_sweep(&self, drops: impl FnOnce() -> Outcome) -> Outcome {
        let data = self.data();
        data.postponed_sweeps.update(|count| count + 1);
        let outcome = drops();
        data.postponed_sweeps.update(|count| count - 1);
        if data.postponed_sweeps.get() > 0 || data.stale.get() == 0 {
            return outcome;
        }
        finally(outcome, || self.sweep())
    }

    fn sweep(&self) -> Outcome {
        let stack = self.stack()?;
        if stack.is_out_of_reach()? {
            return Ok(());
        }
        let mut kept = Vec::new();
        let mut outcome = self.empty_into(&stack, &mut kept);
        // Pushing in order of arrival restores the stack, whichever end it pops from.
        kept.sort_by_key(|(stamp, _)| *stamp);
        for (_, connection) in &kept {
            outcome = finally(outcome, || match self.key_of(connection) {
                Some(key) if self.is_staying(key) => self.push(connection, key, &stack, Place::NOWHERE),
                None if self.standing(connection)? != Standing::Gone => stack.push(connection).map(drop),
                _ => Ok(()),
            });
        }
        outcome
    }

    fn empty_into(&self, stack: &Stack, kept: &mut Vec<(Option<u64>, Connection)>) -> Outcome {
        let stale = &self.data().stale;
        for _ in 0..stack.count()? {
            if (kept.is_empty() && stale.get() == 0) || stack.count()? <= 0 {
                break;
            }
            let connection = stack.pop(None)?;
            match self.standing(&connection)? {
                Standing::Member(key) if self.is_staying(key) => {
                    kept.push((self.slot(key, Slot::stamp), connection));
                }
                Standing::Stray | Standing::Foreign => kept.push((None, connection)),
                Standing::Member(_) | Standing::Gone => stale.set((stale.get() - 1).max(0)),
            }
        }
        stale.set(0);
        Ok(())
    }

    /// A lent connection in the stack was pushed there by a subclass.
    fn is_staying(&self, key: Key) -> bool {
        self.slot(key, |slot| slot.is_stacked() || slot.phase() == Phase::Lent) == Some(true)
    }
}
