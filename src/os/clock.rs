//! The system's clocks, in nanoseconds. Linux reads them without a system call.

#[cfg(target_os = "linux")]
const COARSE: (libc::clockid_t, libc::clockid_t) = (libc::CLOCK_REALTIME_COARSE, libc::CLOCK_MONOTONIC_COARSE);
#[cfg(not(target_os = "linux"))]
const COARSE: (libc::clockid_t, libc::clockid_t) = (libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC);

/// Never steps, and is the same in every process of a host, which `Instant` does not show.
pub fn monotonic() -> i64 {
    nanoseconds(read(libc::CLOCK_MONOTONIC))
}

/// Trails by a few milliseconds, and moves in step with [`coarse_wall`].
pub fn coarse_monotonic() -> i64 {
    nanoseconds(read(COARSE.1))
}

/// Seconds since 1970, and nanoseconds.
#[inline]
pub fn coarse_wall() -> (i64, i64) {
    read(COARSE.0)
}

pub fn unix_time() -> i64 {
    read(libc::CLOCK_REALTIME).0
}

fn nanoseconds((seconds, fraction): (i64, i64)) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(fraction)
}

#[inline]
fn read(clock: libc::clockid_t) -> (i64, i64) {
    let mut time = std::mem::MaybeUninit::zeroed();
    // SAFETY: the call fills `time` in, or leaves the zeros if a sandbox denies it the clock.
    let time = unsafe {
        libc::clock_gettime(clock, time.as_mut_ptr());
        time.assume_init()
    };
    (time.tv_sec, time.tv_nsec)
}
