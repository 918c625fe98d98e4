//! Connections that outlive their pool keep its places on the host until they are freed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::host::Member;
use crate::zend::{ObjectId, request};

/// The membership that each connection has kept. The last of them ends that, or else the request does.
#[derive(Default)]
struct Orphans(RefCell<BTreeMap<ObjectId, Arc<Mutex<Member>>>>);

/// For a pool that is freed.
pub fn adopt(member: Member, connections: Vec<ObjectId>) {
    // Other objects may still hold its sockets.
    if request::is_tearing_down() {
        return member.stay_until_end_of_request();
    }
    if !connections.is_empty() {
        member.publish_orphans(connections.len());
        let shared = Arc::new(Mutex::new(member));
        let entries = connections.into_iter().map(|connection| (connection, Arc::clone(&shared)));
        request::local::<Orphans>().0.borrow_mut().extend(entries);
    }
}

pub fn note_freed(connection: ObjectId) {
    if let Some(orphans) = request::existing_local::<Orphans>().filter(|_| !request::is_tearing_down())
        && let Some(member) = orphans.0.borrow_mut().remove(&connection)
    {
        member.lock().publish_orphans(Arc::strong_count(&member) - 1);
    }
}
