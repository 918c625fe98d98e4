//! Bindings that `build.rs` generates from the headers of the target PHP.

#![allow(warnings, clippy::undocumented_unsafe_blocks)]

pub type zval = super::sys::Raw;

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
