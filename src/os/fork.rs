//! Notices forks without a system call.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Changes when this process is a new fork.
#[inline]
pub fn count() -> u32 {
    FORKS.load(Relaxed)
}

static IN_CHILD: OnceLock<fn()> = OnceLock::new();
static THREAD_OF_HOOK: AtomicUsize = AtomicUsize::new(0);

/// There is room for one hook. It runs straight after each fork that this thread makes, so it must not
/// allocate, lock or panic.
pub fn call_in_child(hook: fn()) {
    IN_CHILD.get_or_init(|| hook);
    THREAD_OF_HOOK.store(this_thread(), Relaxed);
}

fn this_thread() -> usize {
    // SAFETY: it only reads the thread's own pointer, which a child inherits.
    unsafe { libc::pthread_self() as usize }
}

pub fn watch() {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Relaxed);
        IN_CHILD.get().filter(|_| THREAD_OF_HOOK.load(Relaxed) == this_thread()).into_iter().for_each(|hook| hook());
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler only bumps an atomic and runs the hook, which a child may do straight after a fork.
    WATCHING.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(count_fork));
    });
}
