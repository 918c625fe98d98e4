//! The PHP classes. Their methods lead into the other folders.

#![deny(unsafe_code)]

mod abstract_connection;
mod database;
mod host;
mod lease;
mod pool;
mod ready_made;
mod stacks;
mod stats;
mod totals;

use crate::pool::{members, store};
use crate::runtime::{revolt, scheduler};
use crate::zend::Object;
use crate::zend::declare::Class;
use crate::zend::module::{Extension, PhpThread};
use crate::{connection, enums, exceptions, options, peers, reuse, stack};

pub struct WindwalkerPool;

static CLASSES: &[&Class] = &[
    &enums::CONNECTION_STATE,
    &enums::HEARTBEAT,
    &enums::ISOLATION,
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
    &store::PLACEHOLDER,
    &connection::TRACKER,
    &stack::members::STACK_INTERFACE,
    &stack::members::TIMER_SUPPORTED_INTERFACE,
    &scheduler::SCHEDULER_INTERFACE,
    &revolt::REVOLT_SCHEDULER,
    &stacks::SINGLE_STACK,
    &stacks::PHP_STACK,
    &stacks::SWOOLE_STACK,
    &stacks::FIBER_STACK,
    &members::STATS_BY_NAME,
    &pool::POOL_INTERFACE,
    &pool::ABSTRACT_POOL,
    &pool::CONNECTION_POOL,
    &members::ABSTRACT_POOL_BY_NAME,
    &members::CONNECTION_POOL_BY_NAME,
    &lease::LEASE,
    &ready_made::PDO_CONNECTION,
    &ready_made::MYSQLI_CONNECTION,
    &ready_made::REDIS_CONNECTION,
    &database::DATABASE,
];

impl Extension for WindwalkerPool {
    fn start(module_number: i32) {
        stack::FIND_OWNER.get_or_init(|| pool::as_owner);
        ext_php_rs::zend::IniEntryDef::register(host::SETTINGS.as_slice(), module_number);
        reuse::check_settings();
    }

    fn classes() -> impl Iterator<Item = &'static Class> {
        peers::PEERS.iter().chain(CLASSES).copied()
    }

    fn wraps_end_of_task(exception: &Object) -> bool {
        exceptions::wraps_end_of_task(exception)
    }

    fn info() -> Vec<(String, String)> {
        totals::rows()
    }

    fn begin_request() {
        reuse::begin_request();
    }

    fn end_request(thread: PhpThread) {
        reuse::end_request(thread);
        crate::session::watch::end_all();
        crate::host::end_request();
    }

    fn end_process(thread: PhpThread) {
        reuse::end_process(thread);
        crate::host::end_process();
    }
}
