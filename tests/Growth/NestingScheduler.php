<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Growth;

use Closure;
use Windwalker\Pool\Stack\SchedulerInterface;

/**
 * Suspends by starting the next caller on top of this one, in a new Fiber only now and then. Linux
 * allows a process too few memory mappings for 100,000 Fibers.
 */
final class NestingScheduler implements SchedulerInterface
{
    public function __construct(public ?Closure $whileSuspended = null)
    {
    }

    public function currentTask(): object
    {
        return $this;
    }

    public function suspend(object $task): void
    {
        ($this->whileSuspended)();
    }

    public function resume(object $task): void
    {
    }

    public function delay(float $seconds, Closure $callback): mixed
    {
        return $callback;
    }

    public function repeat(float $seconds, Closure $callback): mixed
    {
        return $callback;
    }

    public function cancel(mixed $timer): void
    {
    }
}
