<?php

declare(strict_types=1);

namespace Windwalker\Pool;

/**
 * One borrow that ends once: by release(), by drop(), or when the lease is destroyed.
 *
 * @template-covariant TConnection of ConnectionInterface
 */
final class Lease
{
    private function __construct()
    {
    }

    /**
     * Borrows a connection, and connects it if need be.
     *
     * @template T of ConnectionInterface
     * @param AbstractPool<T> $pool
     * @param int|float|null $timeout Seconds to wait. Null means waitTimeout, 0 no wait, and -1 no limit.
     * @return Lease<T>
     */
    public static function from(AbstractPool $pool, int|float|null $timeout = null): Lease
    {
    }

    /**
     * Null where from($pool, 0) would be refused. What a builder throws is no refusal.
     *
     * @template T of ConnectionInterface
     * @param AbstractPool<T> $pool
     * @return Lease<T>|null
     */
    public static function tryFrom(AbstractPool $pool): ?Lease
    {
    }

    /**
     * @return TConnection
     * @throws Exception\ConnectionPoolException Once the lease has ended.
     */
    public function connection(): ConnectionInterface
    {
    }

    /** Returns the connection to its pool, unless the lease has ended. */
    public function release(): void
    {
    }

    /** Closes the connection, unless the lease has ended. */
    public function drop(): void
    {
    }

    /** Calls release(). */
    public function __destruct()
    {
    }
}
