//! The breaker, and what the pools of one name share. Nothing here knows PHP. Start at `gatekeeper.rs`.

#![deny(unsafe_code)]

pub mod background;
pub mod board;
mod file;
mod folder;
mod gatekeeper;
pub mod idle;
mod member;
pub mod orders;
mod registry;
mod spares;
pub mod viewing;

pub use gatekeeper::{Gatekeeper, MOST_NAMED_IN_A_WARNING, Nap, Rules, Sizes, describe_processes};
pub use member::Member;
pub use registry::{
    HostSeat, Stay, delete_if_worthless, end_process, end_request, is_limited_pool_at_work, process, read_all,
};
pub use spares::Ending;
