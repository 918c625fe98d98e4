//! The breaker, and what the pools of one name share. Nothing here knows PHP. Start at `gatekeeper.rs`.

#![deny(unsafe_code)]

pub mod background;
mod file;
mod folder;
mod gatekeeper;
mod member;
mod registry;
mod spares;
#[allow(dead_code, unused_imports, reason = "most of it is for the command")]
pub mod viewing;

pub use gatekeeper::{Gatekeeper, MOST_NAMED_IN_A_WARNING, Nap, Rules, Sizes, describe_processes};
pub use member::Member;
pub use registry::{Stay, delete_if_worthless, end_process, end_request, is_limited_pool_at_work, read_all};
pub use spares::Ending;
