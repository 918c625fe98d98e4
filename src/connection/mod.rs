//! `ConnectionInterface`, and the members of `AbstractConnection`. Nothing here knows a pool.

#![deny(unsafe_code)]

mod calls;
pub mod link;
mod membership;

use std::cell::{Cell, OnceCell};

pub use calls::Connection;
pub use membership::{Membership, PLACEHOLDER_NAME, TRACKER, Tracker};

use crate::enums::CONNECTION_STATE;
use crate::os::fork;
use crate::peers::LOGGER_INTERFACE;
use crate::zend::declare::Access::{Protected, Public};
use crate::zend::declare::Initial::{Bool, Int, Null, Unset};
use crate::zend::declare::*;
use crate::zend::{Instance, traces};

/// The two interfaces name each other, so this one is known here only by its name.
pub static POOL_INTERFACE_BY_NAME: Class = class(Kind::Optional, c"Windwalker\\Pool\\PoolInterface");

pub const A_CONNECTION: Type = instance_of(&CONNECTION_INTERFACE);
const A_STATE: Type = instance_of(&CONNECTION_STATE);

members!(PROPERTIES: PropertyOf<ConnectionData> {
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
    SET_POOL = public(c"setPool", &[param(c"pool", instance_of(&POOL_INTERFACE_BY_NAME).or(NULL))], VOID);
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
    abstract_methods: &[
        &SET_POOL,
        &CONNECT,
        &RECONNECT,
        &DISCONNECT,
        &IS_CONNECTED,
        &GET_ID,
        &RELEASE,
        &GET_LAST_TIME,
        &UPDATE_LAST_TIME,
        &GET_CREATED_TIME,
        &GET_CURRENT_USES,
        &INCREMENT_USES,
        &SET_STATE,
        &GET_STATE,
        &PING,
    ],
    ..class(Kind::Interface, c"Windwalker\\Pool\\ConnectionInterface")
};

pub static RESETTABLE_INTERFACE: Class =
    Class { abstract_methods: &[&RESET], ..class(Kind::Interface, c"Windwalker\\Pool\\ResettableInterface") };

/// Found by name once `abstract_connection` has registered it.
pub static ABSTRACT_CONNECTION_BY_NAME: Class = class(Kind::Builtin, c"Windwalker\\Pool\\AbstractConnection");

#[derive(Default)]
pub struct ConnectionData {
    pub membership: Cell<Membership>,
    /// What the `isConnected()` of a ready-made connection would say, for the warm path.
    pub is_open: Cell<bool>,
    pub is_leak_reported: Cell<bool>,
    /// False in a child of the process in which it has joined its pool.
    pub has_joined_here: fork::Flag,
    /// Only a ready-made connection has one.
    link: OnceCell<Box<link::Link>>,
}

traces!(ConnectionData { link });

/// A connection that extends `AbstractConnection`.
pub type NativeConnection = Instance<ConnectionData>;
