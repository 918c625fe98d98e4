//! One unit of `maxSize`, and what is happening to it.

use super::{Key, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount)]
pub enum Phase {
    /// Set aside for a build that has not begun. Takes up room, but is not in the total yet.
    Reserved,
    Opening,
    /// Newly built, and kept for the borrower that it was built for.
    Ready,
    Idle,
    /// In the pool's own hands: being pinged, reset or judged. A drop waits until that ends.
    Checking,
    Lent,
    /// Released, but something still holds its handle or a statement of it.
    Held,
    /// A driver call on it goes on after its caller has left. Nobody may touch it until that ends.
    Overdue,
    /// The pool has decided to drop it.
    Evicting,
    Closing,
    /// Its connection was destroyed while lent.
    Leaked,
    /// Its connection was destroyed at any other time, as when a custom stack loses it.
    Lost,
}

/// One borrow of one connection. Later borrows sort after earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loan {
    pub(super) stamp: u64,
    pub key: Key,
}

/// Outside the ledger it can only be read.
pub struct Slot<D> {
    pub phase: Phase,
    /// The permit that rests on this slot, or zero.
    pub(super) claimed_by: u32,
    /// The stack holds its connection. Always true when idle, and never when lent.
    pub is_stacked: bool,
    /// Set once the connection must be dropped at the next chance.
    pub drop_reason: Option<Reason>,
    /// This loan has been counted as a leak.
    pub is_leak_counted: bool,
    /// Rises with every loan and return: it tells loans apart, and orders the idle.
    pub stamp: u64,
    /// Whatever the caller keeps about the connection.
    pub details: D,
}

impl<D> Slot<D> {
    pub(super) fn new(phase: Phase, details: D) -> Self {
        Self { phase, claimed_by: 0, is_stacked: false, drop_reason: None, is_leak_counted: false, stamp: 0, details }
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.phase, Phase::Lent | Phase::Leaked)
    }
}
