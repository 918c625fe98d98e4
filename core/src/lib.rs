//! The parts of windwalker_pool that know no PHP. The extension, its background thread and the command share them.

#![deny(unsafe_code)]

pub mod engine;
pub mod host;
#[allow(unsafe_code)]
pub mod os;
pub mod reuse;
pub mod session;
