//! A pool's membership of its host.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread::{self, ThreadId};

use nix::unistd::{Uid, geteuid};
use parking_lot::Mutex;

use super::registry::{self, CHECK_EVERY, HostSeat};
use super::{Trouble, folder};
use crate::engine::host::Stock;
use crate::engine::{Counters, Nanos};
use crate::os::{clock, fork};
use crate::zend::{ObjectId, request};

pub struct Member {
    pub seat: HostSeat,
    /// Why it could not join again. It then builds nothing.
    pub trouble: Option<Trouble>,
    next_check: Nanos,
    /// The fork whose record the seat is. `None` once it has been given up.
    fork: Option<u32>,
    /// The setting as it was when the pool was made, and the user whose host that means.
    configured_folder: Vec<u8>,
    user: Uid,
    name: Vec<u8>,
}

impl Member {
    pub fn join(name: &[u8]) -> Result<Self, Trouble> {
        clock::follow_time_namespace();
        let (configured_folder, now) = (super::configured_folder(), clock::monotonic());
        let seat = registry::join(&folder::locate(&configured_folder)?, name, &Counters::default(), now, false)?;
        let (next_check, fork) = (now + CHECK_EVERY, Some(fork::count()));
        Ok(Self { seat, trouble: None, next_check, fork, configured_folder, user: geteuid(), name: name.into() })
    }

    /// Has the next [`Self::keep_up`] move to the new user's host. This makes a system call.
    pub fn notice_change_of_user(&mut self) {
        if self.user != geteuid() {
            self.next_check = 0;
        }
    }

    /// The seat, unless it is a parent's or has been given up.
    pub fn own_seat(&self) -> Option<&HostSeat> {
        (self.fork == Some(fork::count())).then_some(&self.seat)
    }

    /// Joins again after a fork or a change of user, or if the file has been deleted or damaged. Returns until when nobody
    /// need ask again.
    pub fn keep_up(&mut self, counters: &Counters) -> Nanos {
        clock::follow_time_namespace();
        let now = clock::monotonic();
        let is_check_due = now >= self.next_check;
        if is_check_due {
            self.next_check = now + CHECK_EVERY;
        }
        let is_sound = |seat: &HostSeat| {
            seat.is_intact() && (!is_check_due || (self.user == geteuid() && registry::is_still_shared(seat)))
        };
        if !self.own_seat().is_some_and(is_sound) {
            // The new seat comes first, so that in the same file the places are never unaccounted for.
            self.user = geteuid();
            let folder = folder::locate(&self.configured_folder);
            let joined =
                folder.and_then(|folder| registry::join(&folder, &self.name, counters, now, self.own_seat().is_some()));
            joined
                .iter()
                .zip(self.own_seat())
                .for_each(|(new, old)| new.publish_stock(Stock { slots: old.held(), ..Stock::default() }));
            self.leave();
            self.trouble = joined.map(|seat| (self.seat, self.fork) = (seat, Some(fork::count()))).err();
        }
        if self.trouble.is_none() { self.next_check } else { 0 }
    }

    fn leave(&mut self) {
        self.own_seat().into_iter().for_each(registry::leave);
        self.fork = None;
    }

    /// The pool is gone. Connections that outlive it keep their places until they are freed.
    pub fn outlive(self, connections: Vec<ObjectId>) {
        if !connections.is_empty() && !request::is_tearing_down() {
            self.publish_orphans(connections.len());
            HAS_ORPHANS.store(true, Relaxed);
            let (shared, thread) = (Arc::new(Mutex::new(self)), thread::current().id());
            let entries = connections.into_iter().map(|connection| (connection, Arc::clone(&shared)));
            ORPHANS.lock().entry(thread).or_default().extend(entries);
        }
    }

    fn publish_orphans(&self, count: usize) {
        let count = count as i64;
        self.own_seat().into_iter().for_each(|seat| {
            seat.publish_stock(Stock { slots: count, total: count, idle: 0, borrowed: count });
        });
    }
}

impl Drop for Member {
    /// At the end of a request, other objects may still hold its sockets. `end_request` comes after them.
    fn drop(&mut self) {
        if self.fork.is_some() && !request::is_tearing_down() {
            self.leave();
        }
    }
}

/// For each thread, the membership that each of its connections has kept. The last of them ends that.
type Orphans = HashMap<ThreadId, BTreeMap<ObjectId, Arc<Mutex<Member>>>>;

static ORPHANS: LazyLock<Mutex<Orphans>> = LazyLock::new(Mutex::default);
static HAS_ORPHANS: AtomicBool = AtomicBool::new(false);

/// For a connection whose pool is gone.
pub fn orphan_freed(connection: ObjectId) {
    if !HAS_ORPHANS.load(Relaxed) || request::is_tearing_down() {
        return;
    }
    if let Some(member) = ORPHANS.lock().get_mut(&thread::current().id()).and_then(|own| own.remove(&connection)) {
        member.lock().publish_orphans(Arc::strong_count(&member) - 1);
    }
}

pub(super) fn forget_orphans() {
    ORPHANS.lock().remove(&thread::current().id()).into_iter().flatten().for_each(|(_, member)| member.lock().leave());
}
