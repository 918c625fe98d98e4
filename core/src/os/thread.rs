//! A thread that PHP never notices.

use std::io;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use super::symbols;

/// Signals stay with PHP's own threads. A fault cannot be blocked: the kernel would kill the process.
pub fn start(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    symbols::stay_loaded();
    let mut blocked = SigSet::all();
    [Signal::SIGBUS, Signal::SIGSEGV, Signal::SIGFPE, Signal::SIGILL].into_iter().for_each(|it| blocked.remove(it));
    let own = blocked.thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let started = std::thread::Builder::new().name(name.into()).stack_size(512 * 1024).spawn(work);
    own.thread_set_mask()?;
    started.map(drop)
}
