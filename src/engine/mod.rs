//! The pool as a state machine. It knows no PHP and reads no clock.

#![forbid(unsafe_code)]

mod counters;
mod ledger;
mod line;
mod policy;
mod prometheus;
mod queue;
mod refusal;
mod slab;
mod slot;
#[cfg(test)]
mod tests;

pub use counters::{Counters, Reason};
pub use ledger::{Ledger, Returned, Turn};
pub use line::{Line, Place};
pub use policy::{Deadline, MAX_FILL, fill_gap, is_idle_too_long, is_too_old, is_worn_out};
pub use prometheus::{Reading, exposition};
pub use queue::{Ticket, Verdict, WaitQueue, Want};
pub use refusal::Refusal;
pub use slab::Key;
pub use slot::{Phase, Slot};
