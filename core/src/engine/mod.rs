//! The pool as a state machine. It knows no PHP and reads no clock.

#![forbid(unsafe_code)]

mod admission;
mod breaker;
mod capacity;
mod counters;
mod gates;
pub mod host;
mod ledger;
mod policy;
mod prometheus;
mod queue;
mod refusal;
mod slot;
mod steps;
#[cfg(test)]
mod tests;
mod timeline;

pub use admission::{Admission, admit, admit_filler, refuse_waiter, try_issue};
pub use breaker::{Breaker, Failure, Probe};
pub use capacity::{Capacity, Demand};
pub use counters::{CONNECT_BUCKETS, Counters, Reason, WAIT_BUCKETS};
pub use gates::{Gates, NoPlaces, Obstacle, Places};
pub use ledger::{Ledger, Lifecycle, Permit, Returned, Shortcut, Slots};
pub use policy::*;
pub use prometheus::{Labels, Reading, ReuseReading, exposition, exposition_of_reuse};
pub use queue::{Verdict, WaitQueue, Want};
pub use refusal::Refusal;
pub use slot::{Loan, Phase, Slot};
pub use steps::{FirstSteps, take_first_steps};

/// Of a slot or a waiter. It outlives that harmlessly: it just finds nothing.
pub type Key = thunderdome::Index;
