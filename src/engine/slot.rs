//! One unit of `maxSize`, and what is happening to it.

use super::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// The pool has decided to drop it.
    Retiring,
    Closing,
    /// Its connection was destroyed while lent.
    Leaked,
    /// Its connection was destroyed at any other time, as when a custom stack loses it.
    Lost,
}

pub struct Slot<N> {
    pub(super) phase: Phase,
    /// A borrower's turn rests on this slot.
    pub(super) claimed: bool,
    /// The stack holds its connection. Always true when idle.
    pub(super) stacked: bool,
    /// Set once the connection must be dropped at the next chance.
    pub(super) fate: Option<Reason>,
    /// Built for a waiter and not lent yet, so it needs no health check.
    pub(super) fresh: bool,
    /// This loan has been counted as a leak.
    pub(super) leak_counted: bool,
    /// Rises with every loan and return: it tells loans apart, and orders the idle.
    pub(super) stamp: u64,
    /// Whatever the caller keeps about the connection.
    pub note: N,
}

impl<N> Slot<N> {
    pub(super) fn new(phase: Phase, note: N) -> Self {
        Self { phase, claimed: false, stacked: false, fate: None, fresh: false, leak_counted: false, stamp: 0, note }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn fate(&self) -> Option<Reason> {
        self.fate
    }

    pub fn stamp(&self) -> u64 {
        self.stamp
    }

    pub fn is_stacked(&self) -> bool {
        self.stacked
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.phase, Phase::Lent | Phase::Leaked)
    }

    pub fn is_fresh(&self) -> bool {
        self.fresh
    }

    pub fn is_leak_counted(&self) -> bool {
        self.leak_counted
    }
}
