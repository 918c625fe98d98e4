//! The system's clocks, in nanoseconds. Linux reads them without a system call.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::fork;

#[cfg(target_os = "linux")]
const COARSE: (libc::clockid_t, libc::clockid_t) = (libc::CLOCK_REALTIME_COARSE, libc::CLOCK_MONOTONIC_COARSE);
#[cfg(not(target_os = "linux"))]
const COARSE: (libc::clockid_t, libc::clockid_t) = (libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC);

/// What this process's time namespace adds to the host's monotonic clock.
static SHIFT: AtomicI64 = AtomicI64::new(0);

/// Reads the shift, once in each fork, since that is when a process enters a namespace.
pub fn follow_time_namespace() {
    static IS_READ: fork::Flag = fork::Flag::lowered();
    if IS_READ.set(true) {
        return;
    }
    let read = || {
        // The file describes the namespace for children, which may not be this process's own.
        let [own, of_children] =
            ["time", "time_for_children"].map(|name| std::fs::read_link(format!("/proc/self/ns/{name}")));
        let offsets =
            std::fs::read_to_string("/proc/self/timens_offsets").ok().filter(|_| own.ok() == of_children.ok())?;
        let mut numbers = offsets.lines().next()?.split_whitespace().skip(1).map(|number| number.parse().ok());
        Some(nanoseconds((numbers.next()??, numbers.next()??)))
    };
    read().into_iter().for_each(|shift| SHIFT.store(shift, Relaxed));
}

/// Never steps, and is the same in every process of a host, which `Instant` does not show.
pub fn monotonic() -> i64 {
    nanoseconds(read(libc::CLOCK_MONOTONIC)) - SHIFT.load(Relaxed)
}

/// Trails by a few milliseconds, and moves in step with [`coarse_wall`].
pub fn coarse_monotonic() -> i64 {
    nanoseconds(read(COARSE.1)) - SHIFT.load(Relaxed)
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
