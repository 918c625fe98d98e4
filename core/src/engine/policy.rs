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

pub fn is_idle_too_long(now: i64, last_time: i64, timeout: i64) -> bool {
    last_time < now.wrapping_sub(timeout) && timeout > 0
}

/// `shortening` is the fraction that jitter takes off this connection's lifetime.
pub fn is_too_old(now: i64, created_time: i64, max_lifetime: i64, shortening: f64) -> bool {
    max_lifetime > 0 && now.saturating_sub(created_time) as f64 > max_lifetime as f64 * (1.0 - shortening)
}

pub fn is_ping_due(now: Nanos, returned: Nanos, ping_after: f64) -> bool {
    seconds_between(returned, now) >= ping_after
}

/// How many connections a stack may hold.
pub fn stack_capacity(max_size: i64, is_single: bool) -> i64 {
    if is_single { max_size.min(1) } else { max_size }
}

/// As in the original, a count that can go no higher wears a connection out too.
pub fn is_worn_out(uses: i64, max_uses: i64) -> bool {
    uses >= if max_uses > 0 { max_uses } else { i64::MAX }
}

/// Nanoseconds: a duration, or a time on the monotonic clock.
pub type Nanos = i64;

pub const NEVER: Nanos = Nanos::MAX;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MILLISECOND;

/// Event loops overflow on longer timers, and nobody can tell thirty years from no limit.
const FOREVER: f64 = 1e9;

/// When a time-out of so many seconds ends.
pub fn deadline_after(timeout: f64, clock: impl FnOnce() -> Nanos) -> Nanos {
    if timeout > 0.0 && timeout < FOREVER { clock().saturating_add((timeout * 1e9).ceil() as Nanos) } else { NEVER }
}

/// Zero if `later` is not.
pub fn seconds_between(earlier: Nanos, later: Nanos) -> f64 {
    later.saturating_sub(earlier).max(0) as f64 * 1e-9
}
