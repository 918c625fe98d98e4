<?php

declare(strict_types=1);

namespace Windwalker\Pool\Stack;

use Windwalker\Pool\ConnectionInterface;

/** Keeps one connection, and never waits. It is the default. */
class SingleStack implements StackInterface
{
    protected mixed $connection = null;

    public function push(ConnectionInterface $connection): void
    {
    }

    public function pop(?int $timeout = null): ConnectionInterface
    {
    }

    public function count(): int
    {
    }

    public function waitingCount(): int
    {
    }
}
