//! What every pool in this process has done, for `phpinfo()`.

use std::sync::LazyLock;

use parking_lot::Mutex;

use super::pool::PoolData;
use crate::engine::Counters;
use crate::zend::ObjectId;

#[derive(Clone, Copy, Default)]
struct Totals {
    pools: i64,
    counters: Counters,
}

impl Totals {
    fn add(&mut self, counters: &Counters) {
        self.pools += 1;
        self.counters.add(counters);
    }
}

/// A pool reports here once, when it is freed, so that a borrow takes no lock.
static OF_FREED_POOLS: LazyLock<Mutex<Totals>> = LazyLock::new(Mutex::default);

pub fn add_freed_pool(counters: &Counters) {
    OF_FREED_POOLS.lock().add(counters);
}

pub fn rows() -> Vec<(&'static str, String)> {
    let mut totals = *OF_FREED_POOLS.lock();
    for object in ObjectId::all().filter_map(ObjectId::object) {
        if let Some(pool) = object.as_native::<PoolData>() {
            totals.add(&pool.counters());
        }
    }
    let counters = totals.counters;
    let counts = [
        ("Pools created", totals.pools),
        ("Connections created", counters.created),
        ("Connections dropped", counters.dropped.iter().sum()),
        ("Failed builds", counters.create_failures),
        ("Borrows", counters.borrows),
        ("Waits", counters.waits),
        ("Wait timeouts", counters.timeouts),
        ("Rejected borrows", counters.rejected),
        ("Leaks", counters.leaks),
    ];
    let mut rows = vec![("Version", env!("CARGO_PKG_VERSION").to_owned())];
    rows.extend(counts.map(|(name, count)| (name, count.to_string())));
    rows
}
