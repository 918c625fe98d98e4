//! `ConnectionInterface` and `AbstractConnection`: their declarations.

mod handle;
mod leak;
mod membership;
mod stock;

use std::cell::Cell;

pub use handle::{Accessors, Connection};
pub use leak::leak_message;
pub use membership::{Membership, TRACKER};

use super::enums::{CONNECTION_STATE, State};
use super::peers::LOGGER_INTERFACE;
use super::pool::POOL_INTERFACE;
use crate::zend::clock::Moment;
use crate::zend::declare::Access::{Protected, Public};
use crate::zend::declare::Initial::{Bool, Int, Null, Unset};
use crate::zend::declare::*;
use crate::zend::{Enum, Instance, Native, ObjectId, own_handlers};

pub const A_CONNECTION: Type = instance_of(&CONNECTION_INTERFACE);
const A_STATE: Type = instance_of(&CONNECTION_STATE);

members!(PROPERTIES: Property {
    ID = property(Protected, c"id", INT, Int(0));
    STATE = property(Protected, c"state", A_STATE, Unset);
    LAST_TIME = property(Protected, c"lastTime", INT, Int(0));
    CREATED_TIME = property(Protected, c"createdTime", INT, Int(0));
    CURRENT_USES = property(Protected, c"currentUses", INT, Int(0));
    POOL = property(Protected, c"pool", instance_of(&WEAK_REFERENCE).or(NULL), Null);
    LEAK_PROTECT = property(Public, c"leakProtect", BOOL, Bool(true));
    LEAK_WARNING = property(Public, c"leakWarning", BOOL, Bool(true));
    LOGGER = property(Public, c"logger", instance_of(&LOGGER_INTERFACE).or(NULL), Null);
});

members!(SIGNATURES: Signature {
    CONSTRUCT = public(c"__construct", &[], UNTYPED);
    DESTRUCT = public(c"__destruct", &[], UNTYPED);
    SET_POOL = public(c"setPool", &[param(c"pool", instance_of(&POOL_INTERFACE).or(NULL))], VOID);
    CONNECT = public(c"connect", &[], MIXED);
    RECONNECT = public(c"reconnect", &[], MIXED);
    DISCONNECT = public(c"disconnect", &[], MIXED);
    IS_CONNECTED = public(c"isConnected", &[], BOOL);
    GET_ID = public(c"getId", &[], INT);
    RELEASE = public(c"release", &[optional(c"force", BOOL, c"false")], VOID);
    GET_LAST_TIME = public(c"getLastTime", &[], INT);
    UPDATE_LAST_TIME = public(c"updateLastTime", &[], VOID);
    GET_CREATED_TIME = public(c"getCreatedTime", &[], INT);
    GET_CURRENT_USES = public(c"getCurrentUses", &[], INT);
    INCREMENT_USES = public(c"incrementUses", &[], INT);
    SET_STATE = public(c"setState", &[param(c"state", A_STATE)], VOID);
    GET_STATE = public(c"getState", &[], A_STATE);
    PING = public(c"ping", &[], BOOL);
    RESET = public(c"reset", &[], VOID);
});

pub static CONNECTION_INTERFACE: Class = Class {
    methods: &[
        without_body(&SET_POOL),
        without_body(&CONNECT),
        without_body(&RECONNECT),
        without_body(&DISCONNECT),
        without_body(&IS_CONNECTED),
        without_body(&GET_ID),
        without_body(&RELEASE),
        without_body(&GET_LAST_TIME),
        without_body(&UPDATE_LAST_TIME),
        without_body(&GET_CREATED_TIME),
        without_body(&GET_CURRENT_USES),
        without_body(&INCREMENT_USES),
        without_body(&SET_STATE),
        without_body(&GET_STATE),
        without_body(&PING),
    ],
    ..class(Kind::Interface, c"Windwalker\\Pool\\ConnectionInterface")
};

pub static RESETTABLE_INTERFACE: Class =
    Class { methods: &[without_body(&RESET)], ..class(Kind::Interface, c"Windwalker\\Pool\\ResettableInterface") };

pub static ABSTRACT_CONNECTION: Class = Class {
    interfaces: &[&CONNECTION_INTERFACE],
    properties: PROPERTIES,
    methods: &[
        method!(CONSTRUCT, |this: &Stock, _| this.set(&CREATED_TIME, Moment::now().unix)),
        method!(SET_POOL, |this: &Stock, args| this.set_pool(args.optional_object(0))),
        method!(RECONNECT, |this: &Stock, _| {
            this.call(&DISCONNECT, &[])?;
            this.call(&CONNECT, &[])
        }),
        method!(GET_ID, |this: &Stock, _| this.int(&ID)),
        method!(RELEASE, |this: &Stock, args| this.release(args.flag(0))),
        method!(GET_LAST_TIME, |this: &Stock, _| this.int(&LAST_TIME)),
        method!(UPDATE_LAST_TIME, |this: &Stock, _| this.set(&LAST_TIME, Moment::now().unix)),
        method!(SET_STATE, |this: &Stock, args| this.set(&STATE, args.object(0))),
        method!(GET_STATE, |this: &Stock, _| this.object(&STATE)),
        method!(DESTRUCT, |this: &Stock, _| this.report_if_leaked()),
        method!(GET_CREATED_TIME, |this: &Stock, _| this.int(&CREATED_TIME)),
        method!(GET_CURRENT_USES, |this: &Stock, _| this.int(&CURRENT_USES)),
        method!(INCREMENT_USES, |this: &Stock, _| this.increment_uses()),
    ],
    storage: storage::<ConnectionData>(),
    ..class(Kind::Abstract, c"Windwalker\\Pool\\AbstractConnection")
};

#[derive(Default)]
pub struct ConnectionData {
    membership: Cell<Membership>,
    is_leak_reported: Cell<bool>,
}

/// A connection that extends `AbstractConnection`.
type Stock = Instance<ConnectionData>;

impl Native for ConnectionData {
    const OVERRIDABLE: &'static [&'static Signature] = SIGNATURES;
    const SLOTS: u32 = PROPERTIES.len() as u32;
    const WATCHES_DESTRUCTION: bool = true;

    own_handlers!(ConnectionData);

    /// An enum case as a declared default corrupts the heap under opcache.
    fn created(this: &Stock) {
        this.initialize(&STATE, State::Inactive.object());
    }

    /// A clone shares the original's socket, so the pool must never lend or close it.
    fn cloned(&self, original: &Self) {
        if original.membership.get() != Membership::None {
            self.membership.set(Membership::Disowned);
        }
    }

    fn destructed(this: &Stock) {
        this.reclaim_if_leaked();
    }

    fn freed(self, id: ObjectId) {
        self.membership.get().report_freed(id);
    }
}
