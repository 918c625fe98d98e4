//! The time, and forks, both without a system call.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Once};
use std::time::Instant;

use super::hint::{likely, unlikely};
use super::request;

#[cfg(target_os = "linux")]
const COARSE: libc::clockid_t = libc::CLOCK_REALTIME_COARSE;
#[cfg(not(target_os = "linux"))]
const COARSE: libc::clockid_t = libc::CLOCK_REALTIME;

/// The coarse clock trails by a few milliseconds. From here on that could be a second behind `time()`.
const NEAR_NEXT_SECOND: i64 = 950_000_000;

/// A reading of the wall clock, good to a few milliseconds.
#[derive(Clone, Copy)]
pub struct Moment {
    /// Never behind what PHP's `time()` said before the reading.
    pub unix: i64,
    nanoseconds: u32,
    calls: u32,
}

impl Moment {
    #[inline(always)]
    pub fn now() -> Self {
        let mut time = read(COARSE);
        if unlikely(time.tv_nsec >= NEAR_NEXT_SECOND) {
            time = read(libc::CLOCK_REALTIME);
        }
        Self { unix: time.tv_sec, nanoseconds: time.tv_nsec as u32, calls: request::calls_ended() }
    }

    /// Reads the clock again if PHP code has run since, which is all that can take time.
    #[inline(always)]
    pub fn refreshed(self) -> Self {
        if likely(self.calls == request::calls_ended()) { self } else { Self::now() }
    }

    #[inline(always)]
    pub fn as_nanoseconds(self) -> i64 {
        self.unix.wrapping_mul(1_000_000_000).wrapping_add(self.nanoseconds.into())
    }
}

/// From one [`Moment::as_nanoseconds`] to another, or 0 if the clock has stepped back.
#[inline(always)]
pub fn seconds_between(earlier: i64, later: i64) -> f64 {
    later.saturating_sub(earlier).max(0) as f64 * 1e-9
}

#[inline(always)]
fn read(clock: libc::clockid_t) -> libc::timespec {
    let mut time = std::mem::MaybeUninit::uninit();
    // SAFETY: the call fills `time` in. It can fail only for a clock that the system lacks.
    unsafe {
        libc::clock_gettime(clock, time.as_mut_ptr());
        time.assume_init()
    }
}

/// Seconds on a precise clock that never steps.
pub fn monotonic() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Changes when this process is a new fork.
#[inline(always)]
pub fn forks() -> u32 {
    FORKS.load(Relaxed)
}

pub(super) fn watch_forks() {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler only bumps an atomic, which a child may do straight after a fork.
    WATCHING.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(count_fork));
    });
}
