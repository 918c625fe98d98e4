//! The connections that are held back, because something still holds their handle or a statement of it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::connection::Connection;
use crate::engine::{Key, MILLISECOND, NEVER, Nanos};
use crate::os::clock;
use crate::runtime::task::TaskMark;
use crate::zend::traces;

const LONGEST_PAUSE: Nanos = 20 * MILLISECOND;

#[derive(Default)]
pub struct Holds {
    connections: RefCell<BTreeMap<Key, Hold>>,
    /// For loans that another task is ending in their borrowers' place.
    releasers: RefCell<BTreeMap<Key, TaskMark>>,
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
        self.connections.borrow().is_empty()
    }

    pub fn add(&self, key: Key, connection: Connection, releaser: TaskMark, since: Nanos) {
        self.connections.borrow_mut().insert(key, Hold { connection, releaser, since, is_reported: false });
    }

    pub fn forget(&self, key: Key) {
        self.replace_releaser(key, None);
        let _hold = self.connections.borrow_mut().remove(&key);
    }

    pub fn forget_all(&self) {
        self.connections.take();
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

    pub fn since(&self, key: Key) -> Option<Nanos> {
        self.connections.borrow().get(&key).map(|hold| hold.since)
    }

    /// The longest hold that began by that time, and has not been reported.
    pub fn longest(&self, began_by: Nanos) -> Option<(Key, Connection)> {
        let connections = self.connections.borrow();
        let long = connections.iter().filter(|(_, hold)| hold.since <= began_by && !hold.is_reported);
        long.min_by_key(|(_, hold)| hold.since).map(|(key, hold)| (*key, hold.connection.clone()))
    }

    pub fn mark_reported(&self, key: Key) {
        self.connections.borrow_mut().get_mut(&key).into_iter().for_each(|hold| hold.is_reported = true);
    }

    /// When a waiter should look again. A holder that lets go at all usually does so at once.
    pub fn next_look(&self) -> Nanos {
        let youngest = self.connections.borrow().values().map(|hold| hold.since).max();
        let after = |since: Nanos, now: Nanos| now + ((now - since) / 4).clamp(MILLISECOND, LONGEST_PAUSE);
        youngest.map_or(NEVER, |since| after(since, clock::monotonic()))
    }
}
