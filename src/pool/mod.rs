//! The pool. A borrow begins in `borrow/steps.rs`, and a release in `hand/releasing.rs`.
//!
//! Each folder owns a part of the pool's state, and its `mod.rs` says what the others may do with that. A file that changes
//! the ledger says so at its top, and clippy refuses the change anywhere else.

#![deny(unsafe_code)]

pub mod any_pool;
pub mod books;
pub mod borrow;
pub mod database;
mod driver_call;
pub mod forks;
pub mod gates;
pub mod hand;
pub mod holds;
pub mod leaks;
pub mod loans;
pub mod members;
mod object;
pub mod ownership;
pub mod queue;
pub mod ready_made;
pub mod report;
pub mod store;
pub mod total;
pub mod upkeep;
mod warm;

pub use object::*;
