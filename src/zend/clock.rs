//! The time of a borrow, by both clocks, for the price of reading one.

use std::cell::Cell;

use super::hint::likely;
use super::request;
use crate::os::clock;

/// The coarse clock trails by a few milliseconds. From here on that could be a second behind `time()`.
const NEAR_NEXT_SECOND: i64 = 950_000_000;

/// Good to a few milliseconds.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// Never behind what PHP's `time()` said before the reading.
    pub unix: i64,
    /// In nanoseconds. Durations come from this one, because the wall clock steps.
    pub monotonic: i64,
}

/// The coarse clocks move together, so while one stands still the other need not be read.
#[derive(Default)]
pub(super) struct LastReading {
    /// No real reading, near the next second.
    wall: Cell<(i64, i64)>,
    monotonic: Cell<i64>,
}

impl Moment {
    #[inline(always)]
    pub fn now() -> Self {
        let (wall, last) = (clock::coarse_wall(), &request::state().last_reading);
        if likely(wall.1 == last.wall.get().1) && likely(wall.0 == last.wall.get().0) {
            return Self { unix: wall.0, monotonic: last.monotonic.get() };
        }
        last.monotonic.set(clock::coarse_monotonic());
        let is_exact = wall.1 < NEAR_NEXT_SECOND;
        last.wall.set(if is_exact { wall } else { (0, -1) });
        Self { unix: if is_exact { wall.0 } else { clock::unix_time() }, monotonic: last.monotonic.get() }
    }
}
