<?php

declare(strict_types=1);

namespace Windwalker\Pool;

/**
 * Lends connections, and takes them back.
 *
 * @template TConnection of ConnectionInterface
 */
interface PoolInterface extends \Countable
{
    public const MAX_SIZE = 'max_size';
    public const MIN_SIZE = 'min_size';
    public const MAX_WAIT = 'max_wait';
    public const WAIT_TIMEOUT = 'wait_timeout';
    public const IDLE_TIMEOUT = 'idle_timeout';
    public const CLOSE_TIMEOUT = 'close_timeout';

    /**
     * Fills the pool to maxSize, or makes one connection on a SingleStack, and starts the timer.
     * A second call does nothing.
     */
    public function init(): void;

    /**
     * Builds a connection and stores it as idle. Called directly, it may go past maxSize.
     *
     * @return TConnection
     */
    public function createConnection(): ConnectionInterface;

    /**
     * Borrows a connection. Release it or drop it when you are done.
     *
     * @return TConnection
     * @throws Exception\PoolUnavailableException If only a build could serve it, and the breaker is open.
     * @throws Exception\WaitTimeoutException If the wait times out or is cancelled.
     * @throws Exception\ConnectionPoolException If none is free and the caller cannot wait.
     */
    public function getConnection(): ConnectionInterface;

    /**
     * Disconnects a connection and frees its slot, even if disconnect() throws. A repeat does nothing.
     *
     * @throws Exception\ConnectionPoolException If it belongs to another pool.
     */
    public function dropConnection(ConnectionInterface $connection): void;

    /**
     * Takes a connection back, to store or to drop. A repeat does nothing. One with no pool is adopted.
     *
     * @throws Exception\ConnectionPoolException If it belongs to another pool.
     */
    public function release(ConnectionInterface $connection): void;

    /** The next connection id. Ids count from 1 for each pool class, in each request. */
    public function getSerial(): int;

    /** Drops the idle connections, and returns how many. The pool stays usable. */
    public function close(): int;
}
