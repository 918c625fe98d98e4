//! A native replacement for the `windwalker/pool` connection pool.
//!
//! `engine` decides, `zend` talks to PHP, `os` to the system, `drivers` to database servers, and
//! `classes` joins them.

#![forbid(clippy::disallowed_macros)]

mod classes;
mod drivers;
mod engine;
mod error_log;
mod exceptions;
mod line;
mod os;
mod peers;
mod zend;

use ext_php_rs::prelude::{ModuleBuilder, php_module};

#[php_module]
pub fn module(module: ModuleBuilder) -> ModuleBuilder {
    // SAFETY: no PHP value outlives its request. None is `Send`, so no static can hold one, and
    // clippy.toml forbids `thread_local!`.
    unsafe { zend::module::describe::<classes::WindwalkerPool>(module) }
}
