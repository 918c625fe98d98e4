//! `PoolInterface`, `AbstractPool` and `ConnectionPool`: their declarations.

use super::{Pool, PoolData};
use crate::classes::connection::{A_CONNECTION, Connection};
use crate::classes::options::POOL_OPTIONS;
use crate::classes::stack::{A_STACK, SINGLE_STACK, TIMEOUT, without_suspending};
use crate::classes::stats::POOL_STATS;
use crate::peers::LOGGER_INTERFACE;
use crate::zend::declare::Access::{Protected, ProtectedSet};
use crate::zend::declare::Initial::{Bool, Int, Null, Unset};
use crate::zend::declare::*;
use crate::zend::{Args, request};

const A_LOGGER: Type = instance_of(&LOGGER_INTERFACE);
const CONNECTION: &[Param] = &[param(c"connection", A_CONNECTION)];

members!(PROPERTIES: Property {
    STACK = property(Protected, c"stack", A_STACK.or(NULL), Null);
    IS_INITIALIZED = property(Protected, c"init", BOOL, Bool(false));
    LOGGER = property(ProtectedSet, c"logger", A_LOGGER, Unset);
    TOTAL = property(Protected, c"totalCount", INT, Int(0));
    OPTIONS = property(ProtectedSet, c"options", instance_of(&POOL_OPTIONS), Unset);
    LEAK_MAP = property(Protected, c"leakMap", instance_of(&WEAK_MAP), Unset);
    BUILDER = property(Protected, c"builder", UNTYPED, Null);
});

members!(SIGNATURES: Signature {
    CONSTRUCT = public(
        c"__construct",
        &[
            optional(c"options", instance_of(&POOL_OPTIONS).or(ARRAY), c"[]"),
            optional(c"stack", A_STACK.or(NULL), c"null"),
            optional(c"logger", A_LOGGER.or(NULL), c"null"),
        ],
        UNTYPED,
    );
    DESTRUCT = public(c"__destruct", &[], UNTYPED);
    CREATE_STACK = protected(c"createStack", &[], A_STACK);
    SET_LOGGER = public(c"setLogger", &[param(c"logger", A_LOGGER)], STATIC);
    INIT = public(c"init", &[], VOID);
    CREATE_CONNECTION = public(c"createConnection", &[], A_CONNECTION);
    CREATE = protected(c"create", &[], A_CONNECTION);
    DROP_CONNECTION = public(c"dropConnection", CONNECTION, VOID);
    POP = protected(c"pop", &[TIMEOUT], A_CONNECTION);
    POP_PREPROCESS = protected(c"popPreprocess", CONNECTION, A_CONNECTION);
    CREATE_AND_POP = protected(c"createAndPop", &[], A_CONNECTION);
    GET_CONNECTION = public(c"getConnection", &[], A_CONNECTION);
    RELEASE = public(c"release", CONNECTION, VOID);
    GET_SERIAL = public(c"getSerial", &[], INT);
    CLOSE = public(c"close", &[], INT);
    CLEAR_EXPIRED_AND_POP = protected(c"clearExpiredAndPop", &[], A_CONNECTION.or(NULL));
    COUNT = public(c"count", &[], INT);
    TOTAL_COUNT = public(c"totalCount", &[], INT);
    IS_REACH_MAX_USES = protected(c"isReachMaxUses", CONNECTION, BOOL);
    SET_CONNECTION_BUILDER = public(c"setConnectionBuilder", &[param(c"builder", CALLABLE)], VOID);
    WITH_CONNECTION = public(c"withConnection", &[param(c"callback", CALLABLE)], MIXED).tentative();
    STATS = public(c"stats", &[], instance_of(&POOL_STATS)).tentative();
    MAINTAIN = public(c"maintain", &[], VOID).tentative();
    RETIRE_ALL = public(c"retireAll", &[], VOID).tentative();
    SHUTDOWN = public(c"shutdown", &[optional(c"timeout", NUMBER, c"0")], INT).tentative();
});

pub static POOL_INTERFACE: Class = Class {
    interfaces: &[&COUNTABLE],
    constants: &[
        ("MAX_SIZE", c"max_size"),
        ("MIN_SIZE", c"min_size"),
        ("MAX_WAIT", c"max_wait"),
        ("WAIT_TIMEOUT", c"wait_timeout"),
        ("IDLE_TIMEOUT", c"idle_timeout"),
        ("CLOSE_TIMEOUT", c"close_timeout"),
    ],
    methods: &[
        without_body(&INIT),
        without_body(&CREATE_CONNECTION),
        without_body(&GET_CONNECTION),
        without_body(&DROP_CONNECTION),
        without_body(&RELEASE),
        without_body(&GET_SERIAL),
        without_body(&CLOSE),
    ],
    ..class(Kind::Interface, c"Windwalker\\Pool\\PoolInterface")
};

pub static ABSTRACT_POOL: Class = Class {
    interfaces: &[&POOL_INTERFACE],
    properties: &[&STACK, &IS_INITIALIZED, &LOGGER, &TOTAL, &OPTIONS, &LEAK_MAP],
    methods: &[
        method!(CONSTRUCT, Pool::construct),
        method!(CREATE_STACK, |_: &Pool, _| SINGLE_STACK.construct(&[])),
        method!(SET_LOGGER, |pool: &Pool, args| pool.set_logger(args.object(0)).map(|()| pool.clone())),
        method!(INIT, |pool: &Pool, _| pool.init()),
        method!(CREATE_CONNECTION, |pool: &Pool, _| pool.as_step(|it| pool.create_connection(it))),
        without_body(&CREATE),
        method!(DROP_CONNECTION, |pool: &Pool, args| pool.drop_connection(connection(args))),
        method!(POP, |pool: &Pool, args| pool.as_step(|it| pool.pop(it, args.int(0)))),
        method!(POP_PREPROCESS, |pool: &Pool, args| pool.as_step(|it| pool.pop_preprocess(it, connection(args)))),
        method!(CREATE_AND_POP, |pool: &Pool, _| pool.as_step(|it| pool.create_and_pop(it))),
        method!(GET_CONNECTION, |pool: &Pool, _| pool.borrow_warm_or_general()),
        method!(RELEASE, |pool: &Pool, args| pool.release_warm_or_general(connection(args))),
        method!(GET_SERIAL, |pool: &Pool, _| Ok(request::next_serial(pool.class()))),
        method!(CLOSE, |pool: &Pool, _| pool.close()),
        method!(CLEAR_EXPIRED_AND_POP, |pool: &Pool, _| pool.as_step(|it| pool.clear_expired_and_pop(it))),
        method!(COUNT, |pool: &Pool, _| {
            pool.notice_fork().and_then(|()| pool.take_back_unreported()).and_then(|()| pool.count())
        }),
        method!(TOTAL_COUNT, |pool: &Pool, _| pool.catch_up().and_then(|()| pool.total())),
        method!(IS_REACH_MAX_USES, |pool: &Pool, args| pool.is_worn_out(connection(args))),
        method!(DESTRUCT, |pool: &Pool, _| without_suspending(pool, |pool| pool
            .as_native()
            .map_or(Ok(()), Pool::destruct))),
        method!(WITH_CONNECTION, |pool: &Pool, args| pool.with_connection(&args.all()[0])),
        method!(STATS, |pool: &Pool, _| pool.stats()),
        method!(MAINTAIN, |pool: &Pool, _| pool.maintain()),
        method!(RETIRE_ALL, |pool: &Pool, _| pool.retire_all()),
        method!(SHUTDOWN, |pool: &Pool, args| pool.shutdown(args.number(0).unwrap_or_default())),
    ],
    storage: storage::<PoolData>(),
    ..class(Kind::Abstract, c"Windwalker\\Pool\\AbstractPool")
};

pub static CONNECTION_POOL: Class = Class {
    parent: Some(&ABSTRACT_POOL),
    properties: &[&BUILDER],
    methods: &[
        method!(CREATE, |pool: &Pool, _| pool.run_builder()),
        method!(SET_CONNECTION_BUILDER, |pool: &Pool, args| pool.set(&BUILDER, args.value(0))),
    ],
    ..class(Kind::Concrete, c"Windwalker\\Pool\\ConnectionPool")
};

fn connection(args: &Args) -> &Connection {
    Connection::of(args.object(0))
}
