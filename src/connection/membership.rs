//! Which pool a connection belongs to. Userland can neither see nor forge this.

use std::cell::Cell;

use super::Connection;
use crate::engine::Key;
use crate::zend::declare::{Class, Kind, class, storage};
use crate::zend::{Instance, ObjectId, Outcome, request, traces};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Membership {
    #[default]
    None,
    /// Holds for as long as that pool's slot points back at the connection.
    Member(ObjectId, Key),
    Dropped,
    /// Its socket is somebody else's: it is a clone, or was inherited through a fork.
    Disowned,
}

impl Membership {
    /// Its key in whichever pool it belongs to. A slot is its own only if that points back at it.
    pub fn key(self) -> Option<Key> {
        if let Self::Member(_, key) = self { Some(key) } else { None }
    }
}

/// Carries the membership of a connection written from scratch, and is freed along with it.
#[derive(Default)]
pub struct Tracker {
    pub membership: Cell<Membership>,
    pub connection: Cell<ObjectId>,
}

traces!(Tracker {});

pub static TRACKER: Class =
    Class { storage: storage::<Tracker>(), ..class(Kind::Sealed, c"Windwalker\\Pool\\Internal\\Tracker") };

/// The class of what a pool pushes only to wake a waiter.
pub const PLACEHOLDER_NAME: &std::ffi::CStr = c"Windwalker\\Pool\\Internal\\Placeholder";

impl Connection {
    /// `None` for a connection written from scratch that has never been in a pool.
    fn with_membership<R>(&self, work: impl FnOnce(&Cell<Membership>) -> R) -> Option<R> {
        match self.native() {
            Some(native) => Some(work(&native.data().membership)),
            None => Some(work(&Instance::<Tracker>::cast(request::attachment(self)?.as_object()?)?.data().membership)),
        }
    }

    pub fn membership(&self) -> Membership {
        self.with_membership(Cell::get).unwrap_or_default()
    }

    /// For a native connection, or one that has been in a pool.
    pub fn disown(&self) {
        self.with_membership(|membership| membership.set(Membership::Disowned));
    }

    /// Can fail only for a connection that has never had one.
    pub fn set_membership(&self, membership: Membership) -> Outcome {
        if let Some(native) = self.native() {
            native.data().has_joined_here.set(true);
        }
        if self.with_membership(|known| known.set(membership)).is_some() {
            return Ok(());
        }
        let tracker = Instance::<Tracker>::allocate(&TRACKER)?;
        tracker.data().connection.set(self.id());
        request::attach(self, (&tracker).into()).map(|()| tracker.data().membership.set(membership))
    }
}
