<?php

declare(strict_types=1);

namespace Windwalker\Pool\Stack;

use Windwalker\Pool\ConnectionInterface;

/** First in, first out. Fibers wait in it in order. */
class FiberStack implements StackInterface, TimerSupportedInterface
{
    protected SchedulerInterface $scheduler;

    protected mixed $timer = null;

    /** @throws \Error If no scheduler is given and Revolt is not installed. */
    public function __construct(?SchedulerInterface $scheduler = null)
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

    public function startTimer(\Closure $handler, int $intervalSeconds): void
    {
    }

    public function stopTimer(): void
    {
    }
}
