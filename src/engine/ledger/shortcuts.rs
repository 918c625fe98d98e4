//! Transitions for the warm path, which needs no permit. Finding the slot checks its phase, and changes nothing.

use super::{Ledger, Tally};
use crate::engine::{Key, Loan, Phase, Slot};

/// A slot that is in the phase that was asked for, and is not marked to be dropped.
pub struct Shortcut<'a, D> {
    key: Key,
    phase: Phase,
    slot: &'a mut Slot<D>,
    tally: &'a mut Tally,
    last_stamp: &'a mut u64,
    borrows: &'a mut i64,
}

impl<D> Ledger<D> {
    /// `phase` is `Idle` or `Lent`.
    #[inline(always)]
    pub fn shortcut(&mut self, key: Key, phase: Phase) -> Option<Shortcut<'_, D>> {
        let Self { slots, tally, last_stamp, counters, .. } = self;
        let slot = slots.get_mut(key)?;
        let is_as_expected = slot.phase == phase && slot.drop_reason.is_none();
        is_as_expected.then_some(Shortcut { key, phase, slot, tally, last_stamp, borrows: &mut counters.borrows })
    }
}

impl<'a, D> Shortcut<'a, D> {
    pub fn key(&self) -> Key {
        self.key
    }

    #[inline(always)]
    pub fn details(&mut self) -> &mut D {
        &mut self.slot.details
    }

    /// Of these slots, exactly the idle are stacked.
    #[inline(always)]
    fn shift(&mut self, to: Phase) {
        self.tally.by_phase[self.phase as usize] -= 1;
        self.tally.by_phase[to as usize] += 1;
        self.tally.stacked = self.tally.stacked + u32::from(to == Phase::Idle) - u32::from(self.phase == Phase::Idle);
        *self.last_stamp += 1;
        (self.slot.phase, self.slot.is_stacked, self.slot.stamp) = (to, to == Phase::Idle, *self.last_stamp);
    }

    #[inline(always)]
    pub fn lend(mut self) -> (Loan, &'a mut D) {
        self.shift(Phase::Lent);
        *self.borrows += 1;
        self.slot.is_leak_counted = false;
        (Loan { stamp: self.slot.stamp, key: self.key }, &mut self.slot.details)
    }

    #[inline(always)]
    pub fn store(mut self) -> &'a mut D {
        self.shift(Phase::Idle);
        &mut self.slot.details
    }
}
