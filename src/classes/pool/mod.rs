//! The pool: one file for each thing that a user does. Start at `borrow.rs`.
//!
//! A `call_*` function runs a step that a subclass can override. All that exists only for overrides,
//! custom stacks and `$totalCount` is in `compat/`.

mod background;
mod borrow;
mod borrower;
mod callback;
mod class;
mod close;
mod compat;
mod connect;
mod create;
mod detour;
mod evict;
mod failover;
mod fall_back;
mod fill;
mod fork;
mod handle;
mod health;
mod held;
mod leaks;
mod leases;
mod lend;
mod maintain;
mod nesting;
mod outage;
mod release;
mod report;
mod reset;
mod serve;
mod sharing;
mod site;
mod state;
mod wait;
mod warm;

pub use callback::Terms;
pub use class::{ABSTRACT_POOL, CONNECTION_POOL, POOL_INTERFACE};
pub use compat::PLACEHOLDER;
pub use handle::{AnyPool, assign_pool, release_to_own_pool};
pub use health::READY_MADE_LIFETIME;
pub use leaks::leak_message;
pub use reset::{LoanEnd, SessionRules};
pub use site::BorrowSite;
pub use state::{Pool, PoolData};
pub use warm::release_connection_warm;
