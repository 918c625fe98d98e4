//! The total, with what a subclass has done to it.

use super::Ledger;
use crate::engine::{Key, Phase};

/// Far enough from the ends of `i64` that no sum of these and a count overflows.
const MAX_CORRECTION: i64 = 1 << 60;

#[derive(Default)]
pub struct Corrections {
    /// What a subclass has added to `$totalCount` on its own account.
    pub(super) adjustment: i64,
    /// The total as userland last saw it.
    published: i64,
    /// How far an overridden `totalCount()` was above the total when it was last asked.
    overcount: i64,
}

impl Corrections {
    pub(super) fn forget(&mut self) {
        (self.adjustment, self.overcount) = (0, 0);
    }
}

impl<D> Ledger<D> {
    /// Connections that are open, opening or closing.
    pub fn total(&self) -> i64 {
        self.occupied() - self.count(Phase::Reserved)
    }

    pub fn occupied(&self) -> i64 {
        self.total.adjustment + i64::from(self.tally.slots)
    }

    pub(in crate::engine) fn overcount(&self) -> i64 {
        self.total.overcount
    }

    /// Takes the word of an overridden `totalCount()`.
    pub fn believe_total(&mut self, total: i64) {
        self.total.overcount = total.saturating_sub(self.total()).clamp(-MAX_CORRECTION, MAX_CORRECTION);
    }

    /// Whether userland has left the published total alone.
    pub fn agrees_with(&self, seen: i64) -> bool {
        seen == self.total.published
    }

    /// Takes in what userland did to the published total.
    pub fn reconcile(&mut self, seen: i64) {
        let change = seen.saturating_sub(self.mark_published(seen));
        self.total.adjustment = self.total.adjustment.saturating_add(change).clamp(-MAX_CORRECTION, MAX_CORRECTION);
        while self.total.adjustment < 0
            && let Some(key) = self.vanished.pop()
        {
            self.write_off(key);
        }
    }

    /// Returns the total that was published before.
    pub fn mark_published(&mut self, total: i64) -> i64 {
        std::mem::replace(&mut self.total.published, total)
    }

    /// Forgets a slot that a subclass has already taken off the total. False if none has.
    pub fn write_off(&mut self, key: Key) -> bool {
        let is_owed = self.total.adjustment < 0 && self.slot(key).is_some();
        if is_owed {
            self.total.adjustment += 1;
            self.remove(key);
        }
        is_owed
    }
}
