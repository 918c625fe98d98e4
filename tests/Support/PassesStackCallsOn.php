<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Closure;
use Windwalker\Pool\ConnectionInterface;

/** Overrides every method of a stack that has a timer, and changes nothing. */
trait PassesStackCallsOn
{
    public function push(ConnectionInterface $connection): void
    {
        parent::push($connection);
    }

    public function pop(?int $timeout = null): ConnectionInterface
    {
        return parent::pop($timeout);
    }

    public function count(): int
    {
        return parent::count();
    }

    public function waitingCount(): int
    {
        return parent::waitingCount();
    }

    public function startTimer(Closure $handler, int $intervalSeconds): void
    {
        parent::startTimer($handler, $intervalSeconds);
    }

    public function stopTimer(): void
    {
        parent::stopTimer();
    }
}
