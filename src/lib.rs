//! A native replacement for the `windwalker/pool` connection pool.
//!
//! `docs/architecture.md` says what each folder holds, and which others it may use.

#![forbid(clippy::disallowed_macros)]
// A PHP that lacks these headers gets no drivers for them, and their helpers then have no callers.
#![cfg_attr(not(mysqlnd), allow(dead_code, unused_imports, unused_macros))]

mod classes;
mod connection;
mod drivers;
mod enums;
mod error_log;
mod exceptions;
mod logging;
mod options;
mod peers;
mod pool;
mod reuse;
mod runtime;
mod stack;
mod zend;

use ext_php_rs::prelude::{ModuleBuilder, php_module};
use windwalker_pool_core::{engine, host, os, session};

#[php_module]
pub fn module(module: ModuleBuilder) -> ModuleBuilder {
    // SAFETY: no PHP value outlives its request. None is `Send`, so no static can hold one, and
    // clippy.toml forbids `thread_local!`. The background thread runs only the jobs of `host` and `reuse`.
    unsafe { zend::module::describe::<classes::WindwalkerPool>(module) }
}
