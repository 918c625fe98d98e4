//! Connections that outlive their pool keep its places on the host until they are freed.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::ThreadId;

use crate::host::Member;
use crate::zend::{ObjectId, request};
use parking_lot::Mutex;

/// For each thread, the membership that each of its connections has kept. The last of them ends that.
type Orphans = HashMap<ThreadId, BTreeMap<ObjectId, Arc<Mutex<Member>>>>;

static ORPHANS: LazyLock<Mutex<Orphans>> = LazyLock::new(Mutex::default);
static IS_USED: AtomicBool = AtomicBool::new(false);

fn this_thread() -> ThreadId {
    std::thread::current().id()
}

/// For a pool that is freed.
pub fn adopt(member: Member, connections: Vec<ObjectId>) {
    // Other objects may still hold its sockets.
    if request::is_tearing_down() {
        return member.stay_until_end_of_request();
    }
    if !connections.is_empty() {
        member.publish_orphans(connections.len());
        IS_USED.store(true, Ordering::Relaxed);
        let shared = Arc::new(Mutex::new(member));
        let entries = connections.into_iter().map(|connection| (connection, Arc::clone(&shared)));
        ORPHANS.lock().entry(this_thread()).or_default().extend(entries);
    }
}

pub fn note_freed(connection: ObjectId) {
    if !IS_USED.load(Ordering::Relaxed) || request::is_tearing_down() {
        return;
    }
    if let Some(member) = ORPHANS.lock().get_mut(&this_thread()).and_then(|own| own.remove(&connection)) {
        member.lock().publish_orphans(Arc::strong_count(&member) - 1);
    }
}

pub fn end_request() {
    if IS_USED.load(Ordering::Relaxed) {
        ORPHANS.lock().remove(&this_thread());
    }
}
