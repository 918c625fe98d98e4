//! Sleeping on a word that processes share, until one of them changes it.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// It may return early. Only the low half of the word counts.
#[cfg(target_os = "linux")]
pub fn sleep(word: &AtomicU64, seen: u64, longest: Duration) {
    let timeout = nix::sys::time::TimeSpec::from_duration(longest);
    if word.load(SeqCst) == seen {
        // SAFETY: the word is live and aligned, and the kernel only reads it and the time.
        unsafe { libc::syscall(libc::SYS_futex, low_half(word), libc::FUTEX_WAIT, seen as u32, timeout.as_ref()) };
    }
}

/// For after a change to the word.
#[cfg(target_os = "linux")]
pub fn wake(word: &AtomicU64) {
    // SAFETY: the word is live and aligned.
    unsafe { libc::syscall(libc::SYS_futex, low_half(word), libc::FUTEX_WAKE, 1) };
}

#[cfg(target_os = "linux")]
fn low_half(word: &AtomicU64) -> *mut u32 {
    word.as_ptr().cast::<u32>().wrapping_add(cfg!(target_endian = "big").into())
}

#[cfg(not(target_os = "linux"))]
pub fn sleep(word: &AtomicU64, seen: u64, longest: Duration) {
    if word.load(SeqCst) == seen {
        std::thread::sleep(longest.min(Duration::from_millis(2)));
    }
}

#[cfg(not(target_os = "linux"))]
pub fn wake(_word: &AtomicU64) {}
