//! Two transitions in one, for the warm path. Finding the slot checks its phase, and changes nothing.

use super::{Ledger, Tally};
use crate::engine::{Key, Loan, Phase, Slot};

/// A slot that is not marked to be dropped: an idle one in the stack, or else one out of it.
pub struct Shortcut<'a, D, const IS_IDLE: bool> {
    key: Key,
    phase: Phase,
    slot: &'a mut Slot<D>,
    tally: &'a mut Tally,
    last_stamp: &'a mut u64,
    borrows: &'a mut i64,
}

impl<D> Ledger<D> {
    #[inline(always)]
    pub fn idle(&mut self, key: Key) -> Option<Shortcut<'_, D, true>> {
        self.shortcut(key, Phase::Idle)
    }

    /// One that is lent, or that the pool has taken back.
    #[inline(always)]
    pub fn returning(&mut self, key: Key, is_taken_back: bool) -> Option<Shortcut<'_, D, false>> {
        self.shortcut(key, if is_taken_back { Phase::Checking } else { Phase::Lent })
    }

    #[inline(always)]
    fn shortcut<const IS_IDLE: bool>(&mut self, key: Key, phase: Phase) -> Option<Shortcut<'_, D, IS_IDLE>> {
        let Self { slots, tally, last_stamp, counters, .. } = self;
        let slot = slots.get_mut(key)?;
        // Unmarked, an idle slot is always stacked. One that a borrower returns never is.
        let is_as_expected = slot.phase == phase && slot.drop_reason.is_none();
        is_as_expected.then_some(Shortcut { key, phase, slot, tally, last_stamp, borrows: &mut counters.borrows })
    }
}

impl<D, const IS_IDLE: bool> Shortcut<'_, D, IS_IDLE> {
    #[inline(always)]
    pub fn details(&mut self) -> &mut D {
        &mut self.slot.details
    }

    #[inline(always)]
    fn shift(&mut self, to: Phase) {
        self.tally.by_phase[self.phase as usize] -= 1;
        self.tally.by_phase[to as usize] += 1;
        self.tally.stacked = if IS_IDLE { self.tally.stacked - 1 } else { self.tally.stacked + 1 };
        *self.last_stamp += 1;
        (self.slot.phase, self.slot.is_stacked, self.slot.stamp) = (to, !IS_IDLE, *self.last_stamp);
    }
}

impl<'a, D> Shortcut<'a, D, true> {
    /// [`Ledger::take`] and [`Ledger::lend`].
    #[inline(always)]
    pub fn lend(mut self) -> (Loan, &'a mut D) {
        self.shift(Phase::Lent);
        *self.borrows += 1;
        self.slot.is_leak_counted = false;
        (Loan { stamp: self.slot.stamp, key: self.key }, &mut self.slot.details)
    }
}

impl<'a, D> Shortcut<'a, D, false> {
    /// [`Ledger::take_back`] and [`Ledger::store`].
    #[inline(always)]
    pub fn store(mut self) -> &'a mut D {
        self.shift(Phase::Idle);
        &mut self.slot.details
    }
}
