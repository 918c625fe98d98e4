//! Why the pool or a stack says no. Programs match on these texts, so they never change.

use super::{MAX_FILL, Nanos};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("No connections in pool")]
    EmptyStack,
    #[error("No connection exists, must push one into stack first.")]
    EmptySingleStack,
    #[error("No assigned pool of this connection.")]
    NoPool,
    #[error("Waiting Consumer is full. max_wait={max_wait} count={idle}")]
    QueueFull { max_wait: i64, idle: i64 },
    #[error("Wait connection timeout or channel closed.")]
    TimedOut,
    #[error("Timed out waiting for the driver to open a connection.")]
    DriverTimedOut,
    #[error("The pool is unavailable: its last attempts to open a connection failed.")]
    Unavailable { retry_after: Nanos },
    #[error("The wait for a connection was cancelled.")]
    Cancelled,
    #[error("No connection is free, and waiting for one needs a coroutine.")]
    OutsideCoroutine,
    #[error(
        "This nested borrow would wait for ever: every connection is held by a withConnection() callback that waits for another."
    )]
    Nested,
    #[error(
        "This nested borrow would wait for ever: every place of the host is held by a worker that waits for another."
    )]
    NestedOnHost,
    #[error("No connection is free, and the caller does not wait.")]
    NoneFree,
    #[error("This lease has ended.")]
    LeaseEnded,
    #[error("The pool is shut down.")]
    ShutDown,
    #[error("This connection belongs to another pool.")]
    ForeignConnection,
    #[error("The builder returned a connection that is already in a pool. It must make a new one.")]
    AlreadyPooled,
    #[error("The pool has no connection builder. Call setConnectionBuilder() first.")]
    NoBuilder,
    #[error("The new connection was dropped before it could be lent.")]
    DroppedAtBirth,
    #[error("The stack keeps returning connections that are not idle.")]
    BrokenStack,
    #[error("Refusing to make {0} connections at once: the limit is {MAX_FILL}. Lower maxSize or minSize.")]
    FillTooLarge(i64),
}
