<?php

declare(strict_types=1);

namespace Windwalker\Pool\Stack;

/** The default scheduler, on revolt/event-loop. */
class RevoltScheduler implements SchedulerInterface
{
    public function currentTask(): object
    {
    }

    public function suspend(object $task): void
    {
    }

    public function resume(object $task): void
    {
    }

    public function delay(float $seconds, \Closure $callback): mixed
    {
    }

    public function repeat(float $seconds, \Closure $callback): mixed
    {
    }

    public function cancel(mixed $timer): void
    {
    }
}
