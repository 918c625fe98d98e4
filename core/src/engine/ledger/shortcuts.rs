//! Transitions for the warm path, which needs no permit. Finding the slot checks its phase, and changes nothing.

use super::slots::Entry;
use crate::engine::{Key, Loan, Phase};

/// A slot that is in the phase that was asked for, and is not marked to be dropped.
pub struct Shortcut<'a, D> {
    key: Key,
    entry: Entry<'a, D>,
    borrows: &'a mut i64,
}

impl<'a, D> Shortcut<'a, D> {
    #[inline(always)]
    pub(super) fn new(key: Key, entry: Entry<'a, D>, phase: Phase, borrows: &'a mut i64) -> Option<Self> {
        let is_as_expected = entry.slot().phase == phase && entry.slot().drop_reason.is_none();
        is_as_expected.then_some(Self { key, entry, borrows })
    }

    pub fn key(&self) -> Key {
        self.key
    }

    #[inline(always)]
    pub fn details(&mut self) -> &mut D {
        self.entry.details()
    }

    /// For an idle slot.
    #[inline(always)]
    pub fn lend(mut self) -> (Loan, &'a mut D) {
        *self.borrows += 1;
        (self.entry.swap(Phase::Idle, Phase::Lent).begin_loan(self.key), self.entry.into_details())
    }

    /// For a lent slot.
    #[inline(always)]
    pub fn store(mut self) -> &'a mut D {
        self.entry.swap(Phase::Lent, Phase::Idle);
        self.entry.into_details()
    }
}
