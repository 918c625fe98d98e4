//! The breaker, and what the pools of one name share. Nothing here knows PHP. Start at `gatekeeper.rs`.

#![deny(unsafe_code)]

mod file;
mod folder;
mod gatekeeper;
mod member;
mod registry;

pub use gatekeeper::{Gatekeeper, Nap, Rules, Sizes};
pub use member::Member;
pub use registry::{end_process, end_request, read_all};
