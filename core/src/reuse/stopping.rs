//! PHP-FPM stops and reloads by sending `SIGTERM` right after `SIGQUIT`, unless it has a `process_control_timeout`. An idle
//! worker would die before its orderly end, and the servers would log its parked sessions as aborted.

use std::sync::OnceLock;

use crate::host::background::{self, Round};
use crate::os::termination::Termination;

static TERMINATION: OnceLock<Option<Termination>> = OnceLock::new();

/// For a worker of PHP-FPM's whose request has ended. Its background thread must be running.
pub fn guard_idle_time() {
    let is_new = TERMINATION.get().is_none();
    if let Some(termination) = TERMINATION.get_or_init(Termination::new) {
        termination.put_off();
    }
    if is_new {
        background::look_by(0);
    }
}

pub fn end_idle_time() {
    Termination::stop_putting_off();
}

/// For the background thread. If the signal has come, it runs `say_goodbye` and ends the process.
pub fn obey_signal(round: &mut Round, say_goodbye: impl FnOnce()) {
    let Some(Some(termination)) = TERMINATION.get() else { return };
    if termination.is_due() {
        say_goodbye();
        Termination::obey();
    }
    round.watch(termination.descriptor());
}
