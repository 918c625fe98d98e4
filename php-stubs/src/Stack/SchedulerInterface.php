<?php

declare(strict_types=1);

namespace Windwalker\Pool\Stack;

/** What a FiberStack needs of an event loop. Only suspend() may suspend. */
interface SchedulerInterface
{
    /** A handle for the caller, for suspend() and resume(). */
    public function currentTask(): object;

    /** Suspends the caller until it is resumed. Throw to cancel the wait. */
    public function suspend(object $task): void;

    /** Has the task go on later. It must not run inside this call. */
    public function resume(object $task): void;

    /** Calls the callback once. Returns anything but null, for cancel(). */
    public function delay(float $seconds, \Closure $callback): mixed;

    /**
     * Calls the callback again and again, in a task that may suspend. The timer should not keep the
     * loop alive. Returns anything but null, for cancel().
     */
    public function repeat(float $seconds, \Closure $callback): mixed;

    /** Stops a timer, which may have fired already. */
    public function cancel(mixed $timer): void;
}
