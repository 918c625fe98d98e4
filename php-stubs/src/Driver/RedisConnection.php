<?php

declare(strict_types=1);

namespace Windwalker\Pool\Driver;

use Windwalker\Pool\AbstractConnection;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\ResettableInterface;
use Windwalker\Pool\Stack\StackInterface;

/**
 * A phpredis connection that is ready for a pool.
 *
 * @phpstan-import-type OptionArray from PoolOptions
 */
class RedisConnection extends AbstractConnection implements ResettableInterface
{
    /** @param \Closure(): \Redis $open Returns a new handle each time. */
    public function __construct(#[\SensitiveParameter] \Closure $open)
    {
    }

    /**
     * A pool of this class. Keys that an array leaves out get settings fit for production.
     *
     * @param \Closure(): \Redis $open
     * @param PoolOptions|OptionArray $options
     * @param StackInterface|null $stack By default, the one that suits the runtime.
     * @return ConnectionPool<static>
     */
    public static function pool(
        #[\SensitiveParameter] \Closure $open,
        PoolOptions|array $options = [],
        ?StackInterface $stack = null,
    ): ConnectionPool {
    }

    /** The handle, opened if need be. Throws once the connection has been released or dropped. */
    public function get(): \Redis
    {
    }

    /** @return \Redis The handle, which is opened unless it is open. */
    public function connect(): mixed
    {
    }

    /** Closes the socket. */
    public function disconnect(): mixed
    {
    }

    /** Whether it has a handle. The server is not asked. */
    public function isConnected(): bool
    {
    }

    /** A round trip, which neither throws nor warns. True while unopened. */
    public function ping(): bool
    {
    }

    /** Returns the session and the handle to their set-up. Throws if it cannot be sure. */
    public function reset(): void
    {
    }
}
