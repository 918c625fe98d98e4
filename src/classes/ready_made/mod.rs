//! The ready-made connections: their declarations. Start reading at `opening.rs`.

mod cleaning;
mod closing;
mod factory;
mod link;
mod opening;
mod transaction;

pub use factory::BUILDER;

use super::abstract_connection::ABSTRACT_CONNECTION;
use super::connection::{CONNECT, DISCONNECT, IS_CONNECTED, NativeConnection, PING, RESET, RESETTABLE_INTERFACE};
use super::options::POOL_OPTIONS;
use super::pool::CONNECTION_POOL;
use crate::peers::{MYSQLI, PDO, REDIS};
use crate::stack::members::A_STACK;
use crate::zend::declare::*;

const OPEN: Param = sensitive(c"open", instance_of(&CLOSURE));

members!(SIGNATURES: Signature {
    CONSTRUCT = public(c"__construct", &[OPEN], UNTYPED);
    GET_PDO = public(c"get", &[], instance_of(&PDO));
    GET_MYSQLI = public(c"get", &[], instance_of(&MYSQLI));
    GET_REDIS = public(c"get", &[], instance_of(&REDIS));
    TRANSACTION = public(c"transaction", &[param(c"work", CALLABLE)], MIXED);
    POOL = public(
        c"pool",
        &[
            OPEN,
            optional(c"options", instance_of(&POOL_OPTIONS).or(ARRAY), c"[]"),
            optional(c"stack", A_STACK.or(NULL), c"null"),
        ],
        instance_of(&CONNECTION_POOL),
    )
    .on_class();
});

const CONSTRUCTING: Method =
    method!(CONSTRUCT, |this: &NativeConnection, args| opening::construct(this, args.object(0)));
const CONNECTING: Method = method!(CONNECT, |this: &NativeConnection, _| opening::connect(this));
const DISCONNECTING: Method = method!(DISCONNECT, |this: &NativeConnection, _| closing::disconnect(this));
const ASKING: Method = method!(IS_CONNECTED, |this: &NativeConnection, _| Ok(link::Link::of(this).is_connected(this)));
const PINGING: Method = method!(PING, |this: &NativeConnection, _| opening::ping(this));
const RESETTING: Method = method!(RESET, |this: &NativeConnection, _| cleaning::reset(this));
const TRANSACTING: Method =
    method!(TRANSACTION, |this: &NativeConnection, args| transaction::run(this, &args.all()[0]));
const POOLING: Method = method!(POOL, factory::pool);

const fn getting(signature: &'static Signature) -> Method {
    const ANY: Method = method!(GET_PDO, |this: &NativeConnection, _| opening::borrow(this).map(|open| open.handle));
    Method { signature, ..ANY }
}

const fn driver(name: &'static std::ffi::CStr, methods: &'static [Method]) -> Class {
    static INTERFACES: [&Class; 1] = [&RESETTABLE_INTERFACE];
    Class { parent: Some(&ABSTRACT_CONNECTION), interfaces: &INTERFACES, methods, ..class(Kind::Concrete, name) }
}

pub static PDO_CONNECTION: Class = driver(
    c"Windwalker\\Pool\\Driver\\PdoConnection",
    &[CONSTRUCTING, POOLING, getting(&GET_PDO), TRANSACTING, CONNECTING, DISCONNECTING, ASKING, PINGING, RESETTING],
);

pub static MYSQLI_CONNECTION: Class = driver(
    c"Windwalker\\Pool\\Driver\\MysqliConnection",
    &[CONSTRUCTING, POOLING, getting(&GET_MYSQLI), TRANSACTING, CONNECTING, DISCONNECTING, ASKING, PINGING, RESETTING],
);

pub static REDIS_CONNECTION: Class = driver(
    c"Windwalker\\Pool\\Driver\\RedisConnection",
    &[CONSTRUCTING, POOLING, getting(&GET_REDIS), CONNECTING, DISCONNECTING, ASKING, PINGING, RESETTING],
);
