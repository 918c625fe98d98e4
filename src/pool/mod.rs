//! The pool. A few types own its state, and its procedures are plain functions. Start at `borrowing.rs`.
//!
//! It reaches subclasses and custom stacks only through the two traits in `hooks.rs`.

#![deny(unsafe_code)]

pub mod admitting;
pub mod any_pool;
pub mod books;
pub mod borrower;
pub mod borrowing;
pub mod building;
mod chores;
pub mod closing;
pub mod details;
mod driver_call;
mod failures;
mod filling;
pub mod forks;
pub mod gating;
pub mod health;
pub mod holding;
mod holds;
pub mod hooks;
pub mod housekeeping;
pub mod leaks;
pub mod leases;
pub mod lending;
pub mod loans;
pub mod members;
pub mod object;
pub mod orphans;
pub mod outage;
pub mod ownership;
pub mod paused;
pub mod ready_made;
pub mod releasing;
pub mod report;
pub mod resetting;
pub mod settling;
pub mod shutdown;
pub mod site;
pub mod storing;
mod waiters;
pub mod waiting;
pub mod waking;
mod warm;
pub mod yielding;
