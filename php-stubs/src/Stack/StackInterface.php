<?php

declare(strict_types=1);

namespace Windwalker\Pool\Stack;

use Windwalker\Pool\ConnectionInterface;

/** Keeps idle connections, and may let callers wait for one. */
interface StackInterface extends \Countable
{
    /** Stores a connection, or hands it to a waiter. */
    public function push(ConnectionInterface $connection): void;

    /** Takes a connection. A stack that can wait does so for $timeout seconds: for ever if null, 0 or less. */
    public function pop(?int $timeout = null): ConnectionInterface;

    /** How many connections pop() could return now. */
    public function count(): int;

    /** How many callers wait. */
    public function waitingCount(): int;
}
