//! Which pool a connection belongs to. Userland can neither see nor forge this.

use std::cell::Cell;

use super::Connection;
use crate::classes::pool::Pool;
use crate::engine::Key;
use crate::zend::declare::{Class, Kind, class, storage};
use crate::zend::hint::rarely;
use crate::zend::{Instance, Native, ObjectId, Outcome, own_handlers, request};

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
    #[inline(always)]
    fn key(self) -> Option<Key> {
        let Self::Member(_, key) = self else {
            rarely();
            return None;
        };
        Some(key)
    }

    /// The pool and slot of the connection with this id, if that pool is still there.
    pub fn place(self, connection: ObjectId) -> Option<(Pool, Key)> {
        let Self::Member(pool, key) = self else {
            return None;
        };
        let pool: Pool = pool.object()?.into_native()?;
        pool.holds(key, connection).then_some((pool, key))
    }

    pub(super) fn report_freed(self, connection: ObjectId) {
        if let Some((pool, key)) = self.place(connection) {
            pool.note_vanished(key);
        }
    }
}

/// Carries the membership of a connection written from scratch, and is freed along with it.
#[derive(Default)]
struct Tracker {
    membership: Cell<Membership>,
    connection: Cell<ObjectId>,
}

pub static TRACKER: Class =
    Class { storage: storage::<Tracker>(), ..class(Kind::Internal, c"Windwalker\\Pool\\Internal\\Tracker") };

impl Native for Tracker {
    const CLONEABLE: bool = false;

    own_handlers!(Tracker);

    fn freed(self, _id: ObjectId) {
        self.membership.get().report_freed(self.connection.get());
    }
}

impl Connection {
    /// Its key in whichever pool it belongs to. A slot is its own only if that points back at it.
    #[inline(always)]
    pub fn key(&self) -> Option<Key> {
        match self.native() {
            Some(stock) => stock.data().membership.get().key(),
            None => self.tracked_membership().key(),
        }
    }

    pub fn membership(&self) -> Membership {
        match self.native() {
            Some(stock) => stock.data().membership.get(),
            None => self.tracked_membership(),
        }
    }

    #[inline(never)]
    fn tracked_membership(&self) -> Membership {
        self.tracker().map_or(Membership::None, |tracker| tracker.data().membership.get())
    }

    /// Can fail only for a connection that has never had one.
    pub fn set_membership(&self, membership: Membership) -> Outcome {
        if let Some(stock) = self.native() {
            stock.data().membership.set(membership);
            return Ok(());
        }
        let tracker = self.tracker().map_or_else(|| self.attach_tracker(), Ok)?;
        tracker.data().membership.set(membership);
        Ok(())
    }

    fn tracker(&self) -> Option<Instance<Tracker>> {
        request::attachment(self)?.into_object()?.into_native()
    }

    fn attach_tracker(&self) -> Outcome<Instance<Tracker>> {
        let tracker = TRACKER.require()?.allocate()?;
        let tracker: Instance<Tracker> = tracker.into_native().expect("the class has this storage");
        tracker.data().connection.set(self.id());
        request::attach(self, (&tracker).into()).map(|()| tracker)
    }
}
