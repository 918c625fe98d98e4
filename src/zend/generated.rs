//! Bindings that `build.rs` generates from the headers of the target PHP.

#![allow(warnings, clippy::undocumented_unsafe_blocks)]

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
