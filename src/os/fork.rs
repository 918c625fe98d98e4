//! Notices forks without a system call.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Changes when this process is a new fork.
#[inline]
pub fn count() -> u32 {
    FORKS.load(Relaxed)
}

pub fn watch() {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler only bumps an atomic, which a child may do straight after a fork.
    WATCHING.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(count_fork));
    });
}
