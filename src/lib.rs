//! A native replacement for the `windwalker/pool` connection pool.
//!
//! `engine` decides, `zend` talks to PHP, and `classes` joins the two.

mod classes;
mod engine;
mod zend;

use ext_php_rs::prelude::{ModuleBuilder, php_module};

#[php_module]
pub fn module(module: ModuleBuilder) -> ModuleBuilder {
    zend::module::describe::<classes::WindwalkerPool>(module)
}
