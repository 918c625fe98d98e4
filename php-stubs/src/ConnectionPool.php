<?php

declare(strict_types=1);

namespace Windwalker\Pool;

/** A pool that gets its connections from a callable. */
class ConnectionPool extends AbstractPool
{
    /** @var (callable(): ConnectionInterface)|null */
    protected $builder;

    protected function create(): ConnectionInterface
    {
    }

    /** @param callable(): ConnectionInterface $builder Returns a new connection each time. */
    public function setConnectionBuilder(callable $builder): void
    {
    }
}
