//! What every pool in this process has done, and the pools of the host, for `phpinfo()`.

use std::sync::LazyLock;

use parking_lot::Mutex;

use super::host::folder_setting;
use crate::engine::{Counters, Ledger, Reading};
use crate::host;
use crate::pool::books::Books;
use crate::pool::object::Pool;
use crate::zend::ObjectId;

#[derive(Clone, Copy, Default)]
struct Totals {
    pools: i64,
    warm_borrows: i64,
    counters: Counters,
}

impl Totals {
    fn add(&mut self, books: &Books) {
        self.warm_borrows += books.read(Ledger::shortcut_borrows);
        self.pools += 1;
        self.counters.add(&books.counters());
    }
}

/// A pool reports here once, when it is freed, so that a borrow takes no lock.
static OF_FREED_POOLS: LazyLock<Mutex<Totals>> = LazyLock::new(Mutex::default);

pub fn add_freed_pool(books: &Books) {
    OF_FREED_POOLS.lock().add(books);
}

pub fn rows() -> Vec<(String, String)> {
    let mut totals = *OF_FREED_POOLS.lock();
    for object in ObjectId::all().filter_map(ObjectId::object) {
        if let Some(pool) = Pool::cast(&object) {
            totals.add(pool.books_as_they_are());
        }
    }
    let counters = totals.counters;
    let counts = [
        ("Pools created", totals.pools),
        ("Connections created", counters.created),
        ("Connections dropped", counters.dropped.iter().sum()),
        ("Failed builds", counters.create_failures),
        ("Borrows", counters.borrows),
        ("Borrows on the fast path", totals.warm_borrows),
        ("Waits", counters.waits),
        ("Wait timeouts", counters.timeouts),
        ("Rejected borrows", counters.rejected),
        ("Leaks", counters.leaks),
    ];
    let mut rows = vec![("Version".to_owned(), env!("CARGO_PKG_VERSION").to_owned())];
    rows.extend(counts.map(|(name, count)| (name.to_owned(), count.to_string())));
    rows.extend(crate::reuse::status());
    rows.extend(host_rows());
    rows
}

/// PHP escapes a row for HTML. The quoting keeps a name from passing for more rows in plain text.
fn host_rows() -> Vec<(String, String)> {
    let row = |(name, reading): (Vec<u8>, Reading)| {
        let Reading { borrowed, idle, waiting, max_size, workers, counters, .. } = reading;
        let breaker = if reading.is_breaker_open { "open" } else { "closed" };
        let figures = format!("{borrowed} in use, {idle} idle, {waiting} waiting, at most {max_size}");
        let name = format!("Host pool {:?}", String::from_utf8_lossy(&name));
        (name, format!("{figures}; {workers} workers, {} borrows, breaker {breaker}", counters.borrows))
    };
    host::read_all(&folder_setting())
        .map_or_else(|error| vec![("Host pools".to_owned(), error)], |all| all.into_iter().map(row).collect())
}
