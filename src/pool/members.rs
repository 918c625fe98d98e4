//! The method signatures of `AbstractPool`, which subclasses can see and override.

use crate::connection::A_CONNECTION;
use crate::options::POOL_OPTIONS;
use crate::peers::LOGGER_INTERFACE;
use crate::stack::members::{A_STACK, TIMEOUT};
use crate::zend::declare::*;

/// The classes have the methods' bodies, so they are known here only by their names.
pub static ABSTRACT_POOL_BY_NAME: Class = class(Kind::Builtin, c"Windwalker\\Pool\\AbstractPool");
pub static CONNECTION_POOL_BY_NAME: Class = class(Kind::Builtin, c"Windwalker\\Pool\\ConnectionPool");
pub static STATS_BY_NAME: Class = class(Kind::Optional, c"Windwalker\\Pool\\PoolStats");

pub const A_LOGGER: Type = instance_of(&LOGGER_INTERFACE);

const CONNECTION: &[Param] = &[param(c"connection", A_CONNECTION)];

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
    STATS = public(c"stats", &[], instance_of(&STATS_BY_NAME)).tentative();
    MAINTAIN = public(c"maintain", &[], VOID).tentative();
    RETIRE_ALL = public(c"retireAll", &[], VOID).tentative();
    SHUTDOWN = public(c"shutdown", &[optional(c"timeout", NUMBER, c"0")], INT).tentative();
});
