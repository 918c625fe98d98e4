//! What every pool in this process has done, and the pools of the host, for `phpinfo()`.

use parking_lot::Mutex;

use super::host::folder_setting;
use crate::engine::{Ledger, Reading};
use crate::host;
use crate::pool::Pool;
use crate::pool::books::Books;
use crate::pool::books::Details;
use crate::zend::ObjectId;

/// Each row's name, and what one pool adds to it.
type Row = (&'static str, fn(&Ledger<Details>) -> i64);

const ROWS: [Row; 10] = [
    ("Pools created", |_| 1),
    ("Connections created", |it| it.counters().created),
    ("Connections dropped", |it| it.counters().dropped.iter().sum()),
    ("Failed builds", |it| it.counters().create_failures),
    ("Borrows", |it| it.counters().borrows),
    ("Borrows on the fast path", Ledger::shortcut_borrows),
    ("Waits", |it| it.counters().waits),
    ("Wait timeouts", |it| it.counters().timeouts),
    ("Rejected borrows", |it| it.counters().rejected),
    ("Leaks", |it| it.counters().leaks),
];

/// A pool reports here once, when it is freed, so that a borrow takes no lock.
static OF_FREED_POOLS: Mutex<[i64; ROWS.len()]> = Mutex::new([0; _]);

pub fn add_freed_pool(books: &Books) {
    add(&mut OF_FREED_POOLS.lock(), books);
}

fn add(totals: &mut [i64; ROWS.len()], books: &Books) {
    totals.iter_mut().zip(ROWS).for_each(|(total, (_, count))| *total += books.read(count));
}

pub fn rows() -> Vec<(String, String)> {
    let mut totals = *OF_FREED_POOLS.lock();
    for pool in ObjectId::all().filter_map(|id| Pool::cast_owned(id.object()?)) {
        add(&mut totals, pool.books_as_they_are());
    }
    let mut rows = vec![("Version".to_owned(), env!("CARGO_PKG_VERSION").to_owned())];
    rows.extend(ROWS.iter().zip(totals).map(|((name, _), total)| (name.to_string(), total.to_string())));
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
