<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Closure;
use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\TimerSupportedInterface;

/** A first-in, first-out stack written from scratch, with a timer that the test fires. */
class ArrayStack implements StackInterface, TimerSupportedInterface
{
    public array $idle = [];
    public array $timeouts = [];
    public int $waiting = 0;
    public ?Closure $tick = null;
    public ?int $interval = null;

    public function push(ConnectionInterface $connection): void
    {
        $this->idle[] = $connection;
    }

    public function pop(?int $timeout = null): ConnectionInterface
    {
        $this->timeouts[] = $timeout;

        return array_shift($this->idle) ?? throw new ConnectionPoolException('The array is empty');
    }

    public function count(): int
    {
        return count($this->idle);
    }

    public function waitingCount(): int
    {
        return $this->waiting;
    }

    public function startTimer(Closure $handler, int $intervalSeconds): void
    {
        [$this->tick, $this->interval] = [$handler, $intervalSeconds];
    }

    public function stopTimer(): void
    {
        $this->interval = null;
    }
}
