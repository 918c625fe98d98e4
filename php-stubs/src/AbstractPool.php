<?php

declare(strict_types=1);

namespace Windwalker\Pool;

use Psr\Log\LoggerInterface;

/**
 * The pool, less a way to build connections. It cannot be cloned.
 *
 * withConnection(), stats(), maintain(), retireAll() and shutdown() have tentative return types.
 *
 * @template TConnection of ConnectionInterface
 * @implements PoolInterface<TConnection>
 * @phpstan-import-type OptionArray from PoolOptions
 */
abstract class AbstractPool implements PoolInterface
{
    protected ?Stack\StackInterface $stack = null;

    /** Whether init() has finished. */
    protected bool $init = false;

    /** A NullLogger by default, and unset without psr/log. It is protected(set) from PHP 8.4 on. */
    public LoggerInterface $logger;

    /** Connections that are open, opening or closing. */
    protected int $totalCount = 0;

    /** The pool's own copy, which it reads live. It is protected(set) from PHP 8.4 on. */
    public PoolOptions $options;

    /** @var \WeakMap<ConnectionInterface, int> The pool's connections. */
    protected \WeakMap $leakMap;

    /** @param PoolOptions|OptionArray $options Keys may be in camelCase or snake_case. */
    public function __construct(
        PoolOptions|array $options = [],
        ?Stack\StackInterface $stack = null,
        ?LoggerInterface $logger = null,
    ) {
    }

    /** The stack to use when the constructor gets none: a SingleStack. */
    protected function createStack(): Stack\StackInterface
    {
    }

    /** Replaces the logger. */
    public function setLogger(LoggerInterface $logger): static
    {
    }

    public function init(): void
    {
    }

    /** @return TConnection */
    public function createConnection(): ConnectionInterface
    {
    }

    /** @return TConnection A new connection, which need not be connected. */
    abstract protected function create(): ConnectionInterface;

    public function dropConnection(ConnectionInterface $connection): void
    {
    }

    /** Lends the connection that was just built, or an idle one, or waits up to $timeout seconds. */
    protected function pop(?int $timeout = null): ConnectionInterface
    {
    }

    /** Marks a connection as borrowed: its last time, its uses and its state. */
    protected function popPreprocess(ConnectionInterface $connection): ConnectionInterface
    {
    }

    /** Builds a connection and lends it. */
    protected function createAndPop(): ConnectionInterface
    {
    }

    /** @return TConnection */
    public function getConnection(): ConnectionInterface
    {
    }

    public function release(ConnectionInterface $connection): void
    {
    }

    public function getSerial(): int
    {
    }

    public function close(): int
    {
    }

    /** Lends the first idle connection that is healthy, and drops those that are not. */
    protected function clearExpiredAndPop(): ?ConnectionInterface
    {
    }

    /** How many connections are idle. */
    public function count(): int
    {
    }

    /** How many connections are open, opening or closing. Leaked ones count. */
    public function totalCount(): int
    {
    }

    /** Whether a released connection is worn out. */
    protected function isReachMaxUses(ConnectionInterface $connection): bool
    {
    }

    /** Stops the timer, and calls close(). */
    public function __destruct()
    {
    }

    /**
     * Borrows a connection, connects it if need be, and passes it to the callback. It is released when
     * the callback returns, and dropped when it throws, unless dropOnError is off. A generator that
     * it returns keeps the connection until it finishes or is destroyed.
     *
     * @template T
     * @param callable(TConnection): T $callback
     * @return T
     */
    public function withConnection(callable $callback): mixed
    {
    }

    /** A snapshot of the pool. */
    public function stats(): PoolStats
    {
    }

    /**
     * Closes expired idle connections, pings the rest under INTERVALS, warns of long borrows, refills
     * to minSize and serves waiters. The timer calls it. Without a timer, call it between jobs.
     */
    public function maintain(): void
    {
    }

    /** Closes idle connections now, and borrowed ones at their release. The pool stays usable. */
    public function retireAll(): void
    {
    }

    /**
     * Ends the pool for good: fails waiters and later borrows, stops the timer, and closes idle
     * connections now and borrowed ones at their release.
     *
     * @param int|float $timeout Seconds to wait for borrowers, where the stack can wait.
     * @return int How many connections are still borrowed.
     */
    public function shutdown(int|float $timeout = 0): int
    {
    }
}
