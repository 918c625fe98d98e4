//! The slots that will come free with no call of the pool's: connections whose handle or statement something still holds,
//! and dropped ones whose query the server is still running.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::connection::Connection;
use crate::engine::{Key, MILLISECOND, NEVER, Nanos};
use crate::os::clock;
use crate::runtime::task::TaskMark;
use crate::zend::traces;

const LONGEST_PAUSE: Nanos = 20 * MILLISECOND;
/// How much of a process's time may go to collections that free nothing.
const IN_VAIN_ONE_PART_IN: Nanos = 20;

#[derive(Default)]
pub struct Holds {
    connections: RefCell<BTreeMap<Key, Hold>>,
    /// For loans that another task is ending in their borrowers' place.
    releasers: RefCell<BTreeMap<Key, TaskMark>>,
    /// With when each was dropped.
    queries: RefCell<BTreeMap<Key, Nanos>>,
    /// Until then, looking for garbage again would cost more than it is likely to gain.
    next_collection: Cell<Nanos>,
}

pub struct Hold {
    pub connection: Connection,
    pub releaser: TaskMark,
    pub since: Nanos,
    is_reported: bool,
}

traces!(Holds { connections });
traces!(Hold { connection });

impl Holds {
    pub fn is_empty(&self) -> bool {
        self.connections.borrow().is_empty() && self.queries.borrow().is_empty()
    }

    pub(super) fn add_query(&self, key: Key) {
        self.queries.borrow_mut().insert(key, clock::monotonic());
    }

    pub(super) fn take_queries(&self, is_over: impl Fn(Key) -> bool) -> Vec<Key> {
        self.queries.borrow_mut().extract_if(.., |key, _| is_over(*key)).map(|(key, _)| key).collect()
    }

    /// Runs `collect` unless that has lately been in vain. It says whether it has freed a connection.
    pub(super) fn collect_garbage<E>(&self, collect: impl FnOnce() -> Result<bool, E>) -> Result<bool, E> {
        let began = clock::monotonic();
        if began < self.next_collection.get() || self.connections.borrow().is_empty() {
            return Ok(false);
        }
        let has_freed = collect()?;
        if !has_freed {
            self.next_collection.set(began + (clock::monotonic() - began) * IN_VAIN_ONE_PART_IN);
        }
        Ok(has_freed)
    }

    pub(super) fn add(&self, key: Key, connection: Connection, releaser: TaskMark, since: Nanos) {
        self.connections.borrow_mut().insert(key, Hold { connection, releaser, since, is_reported: false });
    }

    pub fn forget(&self, key: Key) {
        self.replace_releaser(key, None);
        let _hold = self.connections.borrow_mut().remove(&key);
    }

    pub fn forget_all(&self) {
        self.connections.take();
        self.queries.take();
    }

    pub fn replace_releaser(&self, key: Key, releaser: Option<TaskMark>) -> Option<TaskMark> {
        let earlier = self.releasers.borrow_mut().remove(&key);
        self.releasers.borrow_mut().extend(releaser.map(|releaser| (key, releaser)));
        earlier
    }

    /// `is_wanted` must run no PHP code.
    pub fn select(&self, is_wanted: impl Fn(&Hold) -> bool) -> Vec<(Key, Connection)> {
        let connections = self.connections.borrow();
        let wanted = connections.iter().filter(|(_, hold)| is_wanted(hold));
        wanted.map(|(key, hold)| (*key, hold.connection.clone())).collect()
    }

    pub(super) fn since(&self, key: Key) -> Option<Nanos> {
        self.connections.borrow().get(&key).map(|hold| hold.since)
    }

    /// The longest hold that began by that time, and has not been reported.
    pub(super) fn longest(&self, began_by: Nanos) -> Option<(Key, Connection)> {
        let connections = self.connections.borrow();
        let long = connections.iter().filter(|(_, hold)| hold.since <= began_by && !hold.is_reported);
        long.min_by_key(|(_, hold)| hold.since).map(|(key, hold)| (*key, hold.connection.clone()))
    }

    pub(super) fn mark_reported(&self, key: Key) {
        self.connections.borrow_mut().get_mut(&key).into_iter().for_each(|hold| hold.is_reported = true);
    }

    /// When a waiter should look again. A holder that lets go at all usually does so at once.
    pub fn next_look(&self) -> Nanos {
        let youngest = self.connections.borrow().values().map(|hold| hold.since).max();
        let youngest = youngest.max(self.queries.borrow().values().copied().max());
        let after = |since: Nanos, now: Nanos| now + ((now - since) / 4).clamp(MILLISECOND, LONGEST_PAUSE);
        youngest.map_or(NEVER, |since| after(since, clock::monotonic()))
    }
}
