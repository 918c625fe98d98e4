<?php

declare(strict_types=1);

namespace Windwalker\Pool\Stack;

use Windwalker\Pool\ConnectionInterface;

/** Last in, first out. It never waits. */
class PhpStack implements StackInterface
{
    /** @var \SplStack<ConnectionInterface>|null Null unless it is given, or this is a subclass. */
    protected ?\SplStack $stack = null;

    /** @param \SplStack<ConnectionInterface>|null $stack Where to keep the connections. */
    public function __construct(?\SplStack $stack = null)
    {
    }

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
