//! Notices forks without a system call, and keeps them from passing on what is the parent's alone.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::*};
use std::sync::{Once, OnceLock};
use std::time::Duration;

/// One more in each child than in its parent.
static GENERATION: AtomicU32 = AtomicU32::new(1);
static CHILDREN: AtomicU32 = AtomicU32::new(0);

/// A boolean that a forked child finds false.
#[derive(Default)]
pub struct Flag(AtomicU32);

impl Flag {
    pub const fn lowered() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn raised() -> Self {
        Self(GENERATION.load(Relaxed).into())
    }

    #[inline(always)]
    pub fn get(&self) -> bool {
        self.0.load(Relaxed) == GENERATION.load(Relaxed)
    }

    /// Returns what it was.
    pub fn set(&self, is_raised: bool) -> bool {
        let was_raised = self.get();
        self.0.store(if is_raised { GENERATION.load(Relaxed) } else { 0 }, Relaxed);
        was_raised
    }
}

/// A cell in which a forked child finds the default.
#[derive(Default)]
pub struct Local<T>(Cell<T>, Flag);

impl<T: Default> Deref for Local<T> {
    type Target = Cell<T>;

    fn deref(&self) -> &Cell<T> {
        if !self.1.set(true) {
            self.0.take();
        }
        &self.0
    }
}

impl<T: Default> Local<T> {
    pub fn get_mut(&mut self) -> &mut T {
        let _cleared: &Cell<T> = self;
        self.0.get_mut()
    }
}

impl Local<i64> {
    /// Adds `amount` while `work` runs. A child that is forked meanwhile has nothing to take off again.
    pub fn adding<R>(&self, amount: i64, work: impl FnOnce() -> R) -> R {
        let is_same_process = Flag::raised();
        self.update(|count| count + amount);
        let result = work();
        self.update(|count| if is_same_process.get() { count - amount } else { count });
        result
    }
}

/// Changes when this process has made a child, which then has a copy of all that was open.
pub fn children() -> u32 {
    CHILDREN.load(Relaxed)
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

/// A mutex would keep a queue of waiters, and a child has none of their threads.
static IS_BARRED: AtomicBool = AtomicBool::new(false);

extern "C" fn bar_forks() {
    while IS_BARRED.swap(true, Acquire) {
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// A fork waits for `work` to end, so that no child inherits a lock that it holds. It must not panic.
pub fn without_forks<R>(work: impl FnOnce() -> R) -> R {
    bar_forks();
    let result = work();
    IS_BARRED.store(false, Release);
    result
}

pub fn watch() {
    extern "C" fn in_parent() {
        CHILDREN.fetch_add(1, Relaxed);
        IS_BARRED.store(false, Release);
    }
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        IS_BARRED.store(false, Release);
        super::parents_only::replace_all();
        IN_CHILD.get().filter(|_| THREAD_OF_HOOK.load(Relaxed) == this_thread()).into_iter().for_each(|hook| hook());
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handlers use only atomics, system calls and the hook, as a child may straight after a fork.
    WATCHING.call_once(|| unsafe {
        libc::pthread_atfork(Some(bar_forks), Some(in_parent), Some(in_child));
    });
}
