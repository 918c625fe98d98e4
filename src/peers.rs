//! Classes of other packages. Any of them may be missing.

use crate::zend::declare::known_classes;

known_classes!(PEERS: Optional {
    LOGGER_INTERFACE = c"Psr\\Log\\LoggerInterface";
    NULL_LOGGER = c"Psr\\Log\\NullLogger";
    EVENT_LOOP = c"Revolt\\EventLoop";
    FIBER_LOCAL = c"Revolt\\EventLoop\\FiberLocal";
    SUSPENSION = c"Revolt\\EventLoop\\Suspension";
    CHANNEL = c"Swoole\\Coroutine\\Channel";
    COROUTINE = c"Swoole\\Coroutine";
    OPEN_COROUTINE = c"OpenSwoole\\Coroutine";
    EVENT = c"Swoole\\Event";
    TIMER = c"Swoole\\Timer";
    RUNTIME = c"Swoole\\Runtime";
    SWOOLE_EXIT = c"Swoole\\ExitException";
    SWOOLE_CANCELLED = c"Swoole\\Coroutine\\CanceledException";
    SWOOLE_TIME_LIMIT = c"Swoole\\Coroutine\\TimeoutException";
    AMP_CANCELLED = c"Amp\\CancelledException";
    AMP_TIMED_OUT = c"Amp\\TimeoutException";
    PDO = c"PDO";
    PDO_EXCEPTION = c"PDOException";
    MYSQLI = c"mysqli";
    MYSQLI_EXCEPTION = c"mysqli_sql_exception";
    REDIS = c"Redis";
    RECORD_OPTIONS = c"Windwalker\\Utilities\\Options\\RecordOptions";
    DUMPABLE = c"Windwalker\\Utilities\\Contract\\DumpableInterface";
});
