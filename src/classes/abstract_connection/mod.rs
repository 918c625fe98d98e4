//! `AbstractConnection`: its methods, which lead to its pool, and the end of its life.

mod leak;

use crate::connection::*;
use crate::enums::State;
use crate::pool::any_pool::assign_pool;
use crate::pool::ready_made::opening;
use crate::pool::{hand, leaks};
use crate::zend::clock::Moment;
use crate::zend::declare::{Class, Kind, Signature, class, declared, method, storage};
use crate::zend::{Enum, Native, ObjectId, own_handlers};

pub static ABSTRACT_CONNECTION: Class = Class {
    interfaces: &[&CONNECTION_INTERFACE],
    properties: declared(PROPERTIES),
    methods: &[
        method!(CONSTRUCT, |this: &NativeConnection, _| this.set(&CREATED_TIME, Moment::now().unix)),
        method!(SET_POOL, |this: &NativeConnection, args| assign_pool(this, args.optional_object(0))),
        method!(RECONNECT, |this: &NativeConnection, _| match Connection::of(this).ready_made() {
            Some(this) => opening::reconnect(this),
            None => this.call(&DISCONNECT, &[]).and_then(|_| this.call(&CONNECT, &[])),
        }),
        method!(GET_ID, |this: &NativeConnection, _| this.int(&ID)),
        method!(RELEASE, |this: &NativeConnection, args| { hand::release_connection(this, || args.flag(0)) }),
        method!(GET_LAST_TIME, |this: &NativeConnection, _| this.int(&LAST_TIME)),
        method!(UPDATE_LAST_TIME, |this: &NativeConnection, _| this.set(&LAST_TIME, Moment::now().unix)),
        method!(SET_STATE, |this: &NativeConnection, args| this.set(&STATE, args.object(0))),
        method!(GET_STATE, |this: &NativeConnection, _| this.object(&STATE)),
        method!(DESTRUCT, |this: &NativeConnection, _| leak::report_if_leaked(this)),
        method!(GET_CREATED_TIME, |this: &NativeConnection, _| this.int(&CREATED_TIME)),
        method!(GET_CURRENT_USES, |this: &NativeConnection, _| this.int(&CURRENT_USES)),
        method!(INCREMENT_USES, |this: &NativeConnection, _| this.increment_uses()),
    ],
    storage: storage::<ConnectionData>(),
    ..class(Kind::Abstract, c"Windwalker\\Pool\\AbstractConnection")
};

impl Native for ConnectionData {
    const OVERRIDABLE: &'static [&'static Signature] = SIGNATURES;
    const SLOTS: u32 = PROPERTIES.len() as u32;
    const WATCHES_DESTRUCTION: bool = true;

    own_handlers!(ConnectionData);

    /// An enum case as a declared default corrupts the heap under opcache.
    fn created(this: &NativeConnection) {
        this.initialize(&STATE, State::Inactive.object());
    }

    /// A clone shares the original's socket, so the pool must never lend or close it.
    fn cloned(&self, original: &Self) {
        if original.membership.get() != Membership::None {
            self.membership.set(Membership::Disowned);
        }
    }

    fn needs_destructor(this: &NativeConnection) -> bool {
        !(this.is_stock(&DESTRUCT) && this.data().membership.get() == Membership::Dropped)
    }

    fn destructed(this: &NativeConnection) {
        leak::reclaim_if_leaked(this);
    }

    fn freed(self, id: ObjectId) {
        leaks::note_freed(self.membership.get(), id);
    }
}

impl Native for Tracker {
    const CLONEABLE: bool = false;

    own_handlers!(Tracker);

    fn freed(self, _id: ObjectId) {
        leaks::note_freed(self.membership.get(), self.connection.get());
    }
}
