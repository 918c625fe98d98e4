//! The PHP classes. Each asks the engine, calls PHP, and tells the engine the outcome.

#![deny(unsafe_code)]

mod abstract_connection;
mod connection;
mod enums;
mod host;
mod lease;
mod logging;
mod options;
mod pool;
mod ready_made;
mod stack;
mod stats;
mod totals;

use crate::zend::declare::Class;
use crate::zend::module::Extension;
use crate::{exceptions, peers};

pub struct WindwalkerPool;

static CLASSES: &[&Class] = &[
    &enums::CONNECTION_STATE,
    &enums::HEARTBEAT,
    &exceptions::POOL_EXCEPTION,
    &exceptions::WAIT_TIMEOUT_EXCEPTION,
    &exceptions::UNAVAILABLE_EXCEPTION,
    &options::POOL_OPTIONS,
    &stats::POOL_STATS,
    &host::HOST,
    &connection::POOL_INTERFACE_BY_NAME,
    &connection::CONNECTION_INTERFACE,
    &connection::RESETTABLE_INTERFACE,
    &abstract_connection::ABSTRACT_CONNECTION,
    &connection::ABSTRACT_CONNECTION_BY_NAME,
    &pool::PLACEHOLDER,
    &connection::TRACKER,
    &stack::STACK_INTERFACE,
    &stack::TIMER_SUPPORTED_INTERFACE,
    &stack::SCHEDULER_INTERFACE,
    &stack::REVOLT_SCHEDULER,
    &stack::SINGLE_STACK,
    &stack::PHP_STACK,
    &stack::SWOOLE_STACK,
    &stack::FIBER_STACK,
    &pool::POOL_INTERFACE,
    &pool::ABSTRACT_POOL,
    &pool::CONNECTION_POOL,
    &lease::LEASE,
    &ready_made::BUILDER,
    &ready_made::PDO_CONNECTION,
    &ready_made::MYSQLI_CONNECTION,
    &ready_made::REDIS_CONNECTION,
];

impl Extension for WindwalkerPool {
    fn classes() -> impl Iterator<Item = &'static Class> {
        peers::PEERS.iter().chain(CLASSES).copied()
    }

    fn info() -> Vec<(String, String)> {
        totals::rows()
    }

    fn settings() -> &'static [ext_php_rs::zend::IniEntryDef] {
        host::SETTINGS.as_slice()
    }

    fn end_request() {
        host::end_request();
    }

    fn end_process() {
        host::end_process();
    }
}
