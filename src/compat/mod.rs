//! Calls overrides, drives stacks of any kind and follows `$totalCount`. Stock pools pass through here too.

#![deny(unsafe_code)]

pub mod any_stack;
pub mod custom_wait;
pub mod overrides;
pub mod placeholder;
mod popping;
pub mod protected;
mod pushing;
mod state;
mod sweep;
