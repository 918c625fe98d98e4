//! A pool's membership of its host.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::registry::{self, CHECK_EVERY, HostSeat};
use super::{Trouble, folder};
use crate::engine::host::Stock;
use crate::engine::{Counters, Nanos};
use crate::os::fork;
use crate::zend::{ObjectId, request};

pub struct Member {
    pub seat: HostSeat,
    /// Why it could not join again. It then builds nothing.
    pub trouble: Option<Trouble>,
    next_check: Nanos,
    /// The fork whose record the seat is. `None` once it has been given up.
    fork: Option<u32>,
    folder: PathBuf,
    name: Vec<u8>,
}

impl Member {
    pub fn join(name: &[u8], now: Nanos) -> Result<Self, Trouble> {
        let folder = folder::locate(&super::configured_folder())?;
        let seat = registry::join(&folder, name, &Counters::default(), now, false)?;
        let (next_check, fork) = (now + CHECK_EVERY, Some(fork::count()));
        Ok(Self { seat, trouble: None, next_check, fork, folder, name: name.into() })
    }

    /// The seat, unless it is a parent's or has been given up.
    pub fn own_seat(&self) -> Option<&HostSeat> {
        (self.fork == Some(fork::count())).then_some(&self.seat)
    }

    /// Joins again after a fork, or if the file has been deleted or damaged. Returns until when nobody
    /// need ask again.
    pub fn keep_up(&mut self, now: Nanos, counters: &Counters) -> Nanos {
        let is_check_due = now >= self.next_check;
        if is_check_due {
            self.next_check = now + CHECK_EVERY;
        }
        let is_sound = |seat: &HostSeat| seat.is_intact() && (!is_check_due || registry::is_still_shared(seat));
        if !self.own_seat().is_some_and(is_sound) {
            // The new seat comes first, so that in the same file the places are never unaccounted for.
            let joined = registry::join(&self.folder, &self.name, counters, now, true);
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
            ORPHANS.lock().push((thread::current().id(), self, connections));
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

static ORPHANS: Mutex<Vec<(ThreadId, Member, Vec<ObjectId>)>> = Mutex::new(Vec::new());
static HAS_ORPHANS: AtomicBool = AtomicBool::new(false);

/// For a connection whose pool is gone.
pub fn orphan_freed(connection: ObjectId) {
    if !HAS_ORPHANS.load(Relaxed) || request::is_tearing_down() {
        return;
    }
    let this_thread = thread::current().id();
    ORPHANS.lock().retain_mut(|(thread, member, connections)| {
        if *thread == this_thread {
            connections.retain(|other| *other != connection);
            member.publish_orphans(connections.len());
        }
        !connections.is_empty()
    });
}

pub(super) fn forget_orphans() {
    let this_thread = thread::current().id();
    ORPHANS.lock().extract_if(.., |(thread, ..)| *thread == this_thread).for_each(|(_, mut member, _)| member.leave());
}
