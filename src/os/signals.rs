//! The signal mask.

use nix::sys::signal::SigSet;

/// Whether this thread blocks any signal, as it must in order to read signals from a descriptor.
pub fn is_any_blocked() -> bool {
    SigSet::thread_get_mask().is_ok_and(|blocked| blocked.iter().next().is_some())
}
