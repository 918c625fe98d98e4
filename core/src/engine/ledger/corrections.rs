//! What a subclass has done to the total.

/// Far enough from the ends of `i64` that no sum of these and a count overflows.
const MAX_CORRECTION: i64 = 1 << 60;

#[derive(Default)]
pub struct Corrections {
    adjustment: i64,
    /// The total as userland last saw it.
    published: i64,
    overcount: i64,
}

impl Corrections {
    /// What a subclass has added to `$totalCount` on its own account.
    pub fn adjustment(&self) -> i64 {
        self.adjustment
    }

    /// How far an overridden `totalCount()` was above the total when it was last asked.
    pub fn overcount(&self) -> i64 {
        self.overcount
    }

    /// Whether userland has left the published total alone.
    pub fn agrees_with(&self, seen: i64) -> bool {
        seen == self.published
    }

    /// Returns the total that was published before.
    pub(super) fn mark_published(&mut self, total: i64) -> i64 {
        std::mem::replace(&mut self.published, total)
    }

    pub(super) fn adjust(&mut self, change: i64) {
        self.adjustment = self.adjustment.saturating_add(change).clamp(-MAX_CORRECTION, MAX_CORRECTION);
    }

    pub(super) fn set_overcount(&mut self, overcount: i64) {
        self.overcount = overcount.clamp(-MAX_CORRECTION, MAX_CORRECTION);
    }

    pub(super) fn forget(&mut self) {
        (self.adjustment, self.overcount) = (0, 0);
    }
}
