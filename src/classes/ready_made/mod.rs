//! The ready-made connections: their declarations. Most methods lead into `pool/ready_made`.

mod factory;

use super::abstract_connection::ABSTRACT_CONNECTION;
use super::pool::CONNECTION_POOL;
use crate::connection::link::Link;
use crate::connection::{
    CONNECT, CREATED_TIME, DISCONNECT, IS_CONNECTED, NativeConnection, PING, RESET, RESETTABLE_INTERFACE,
};
use crate::drivers::Check;
use crate::options::POOL_OPTIONS;
use crate::peers::{MYSQLI, PDO, REDIS};
use crate::pool::ready_made::transaction::Begun;
use crate::pool::ready_made::{cleaning, closing, opening};
use crate::stack::members::A_STACK;
use crate::zend::clock::Moment;
use crate::zend::declare::*;
use crate::zend::{Args, Outcome, call_from, discard};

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

const CONSTRUCTING: Method = method!(CONSTRUCT, construct);
const CONNECTING: Method = method!(CONNECT, |this: &NativeConnection, _| opening::connect(this));
const DISCONNECTING: Method = method!(DISCONNECT, |this: &NativeConnection, _| closing::disconnect(this));
const ASKING: Method = method!(IS_CONNECTED, |this: &NativeConnection, _| Ok(Link::of(this).is_connected(this)));
const PINGING: Method = method!(PING, |this: &NativeConnection, _| opening::check(this, Check::Alive));
const RESETTING: Method = method!(RESET, |this: &NativeConnection, _| cleaning::reset(this));
const TRANSACTING: Method = method!(TRANSACTION, |this: &NativeConnection, args| {
    let begun = Begun::on(this)?;
    begun.run(|| call_from(&ABSTRACT_CONNECTION, &args.all()[0], &[begun.handle().into()]))
});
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

fn construct(this: &NativeConnection, args: &Args) -> Outcome {
    let handles = [(&PDO_CONNECTION, &PDO), (&MYSQLI_CONNECTION, &MYSQLI), (&REDIS_CONNECTION, &REDIS)];
    Link::of(this).handle_class.set(handles.into_iter().find(|(class, _)| this.is_a(class)).map(|(_, handle)| handle));
    discard(Link::of(this).open.replace(Some(args.object(0).clone())))?;
    this.set(&CREATED_TIME, Moment::now().unix)
}
