//! What the options mean. A limit of zero or less is no limit.

use super::Refusal;

/// The most connections that one call makes ahead of demand.
pub const MAX_FILL: i64 = 100_000;

/// How many connections to make in order to have `target`.
pub fn fill_gap(target: i64, occupied: i64) -> Result<i64, Refusal> {
    match target.saturating_sub(occupied) {
        gap if gap > MAX_FILL => Err(Refusal::FillTooLarge(gap)),
        gap => Ok(gap.max(0)),
    }
}

#[inline(always)]
pub fn is_idle_too_long(now: i64, last_time: i64, timeout: i64) -> bool {
    last_time < now.wrapping_sub(timeout) && timeout > 0
}

/// `shortening` is the fraction that jitter takes off this connection's lifetime.
pub fn is_too_old(now: i64, created_time: i64, max_lifetime: i64, shortening: f64) -> bool {
    let lifetime = max_lifetime as f64 * (1.0 - shortening);
    max_lifetime > 0 && now.saturating_sub(created_time) as f64 > lifetime
}

#[inline(always)]
pub fn is_worn_out(uses: i64, max_uses: i64) -> bool {
    uses == i64::MAX || (max_uses > 0 && uses >= max_uses)
}

/// When a wait ends, in seconds on a monotonic clock.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(Option<f64>);

impl Deadline {
    /// Event loops overflow on longer timers, and nobody can tell thirty years from no limit.
    const FOREVER: f64 = 1e9;

    pub fn after(timeout: f64, clock: impl FnOnce() -> f64) -> Self {
        Self((timeout > 0.0 && timeout < Self::FOREVER).then(|| clock() + timeout))
    }

    /// The seconds left, or `None` when there is no limit.
    pub fn remaining(self, clock: impl FnOnce() -> f64) -> Result<Option<f64>, Refusal> {
        match self.0.map(|end| end - clock()) {
            Some(seconds) if seconds <= 0.0 => Err(Refusal::TimedOut),
            left => Ok(left),
        }
    }
}
