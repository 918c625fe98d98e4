<?php

declare(strict_types=1);

namespace Windwalker\Pool\Driver;

use Windwalker\Pool\AbstractPool;
use Windwalker\Pool\Enum\Isolation;

/** The calls of one coroutine, Fiber or main program share one borrow and one transaction. */
final class Database
{
    /** @param AbstractPool<PdoConnection|MysqliConnection> $pool */
    public function __construct(AbstractPool $pool)
    {
    }

    /**
     * Calls the work with the task's PDO or mysqli. The outermost call borrows and releases.
     *
     * @template T
     * @param (callable(\PDO): T)|(callable(\mysqli): T) $work
     * @return T
     */
    public function run(callable $work): mixed
    {
    }

    /**
     * As run(), in a transaction. Inside another transaction it is a savepoint.
     *
     * @template T
     * @param (callable(\PDO): T)|(callable(\mysqli): T) $work
     * @param positive-int $attempts How often the outermost may run, if it meets a deadlock or a serialization failure.
     * @return T
     */
    public function transaction(
        callable $work,
        int $attempts = 1,
        ?Isolation $isolation = null,
        bool $readOnly = false,
    ): mixed {
    }

    /**
     * Runs the callback after the outermost commit, or at once outside a transaction.
     *
     * @param callable(): mixed $callback
     */
    public function afterCommit(callable $callback): void
    {
    }

    /** Whether this task is in one. It borrows nothing. */
    public function inTransaction(): bool
    {
    }
}
