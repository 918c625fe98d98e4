//! All that exists only because users override the pool, write their own stacks and change `$totalCount`.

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
