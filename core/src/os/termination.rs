//! Puts `SIGTERM` off for a moment, so that another thread can say goodbye first.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nix::sys::signal::{SigHandler, SigSet, Signal, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::socket::has_input;

static IS_PUT_OFF: AtomicBool = AtomicBool::new(false);

/// It is never read, so that a signal which is not put off still reaches its handler.
pub struct Termination(SignalFd);

fn the_signal() -> SigSet {
    Signal::SIGTERM.into()
}

impl Termination {
    pub fn new() -> Option<Self> {
        SignalFd::with_flags(&the_signal(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK).ok().map(Self)
    }

    /// For the one thread that gets signals, at a time when this one would only end the process.
    pub fn put_off(&self) {
        IS_PUT_OFF.store(true, SeqCst);
        let _ = the_signal().thread_block();
    }

    pub fn stop_putting_off() {
        if IS_PUT_OFF.swap(false, SeqCst) {
            let _ = the_signal().thread_unblock();
        }
    }

    /// It has input while the signal waits.
    pub fn descriptor(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }

    pub fn is_due(&self) -> bool {
        IS_PUT_OFF.load(SeqCst) && has_input(self.descriptor())
    }

    /// Ends the process as the signal would have.
    pub fn obey() {
        // SAFETY: the default action runs no code.
        let _ = unsafe { signal(Signal::SIGTERM, SigHandler::SigDfl) };
        let _ = the_signal().thread_unblock().and_then(|()| raise(Signal::SIGTERM));
    }
}
