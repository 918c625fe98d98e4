<?php

declare(strict_types=1);

namespace Windwalker\Pool;

/**
 * A pool that gets its connections from a callable.
 *
 * @template TConnection of ConnectionInterface
 * @extends AbstractPool<TConnection>
 */
class ConnectionPool extends AbstractPool
{
    /** @var (callable(): TConnection)|null */
    protected $builder;

    protected function create(): ConnectionInterface
    {
    }

    /** @param callable(): TConnection $builder Returns a new connection each time. */
    public function setConnectionBuilder(callable $builder): void
    {
    }
}
