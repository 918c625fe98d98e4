<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Closure;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\TimerSupportedInterface;

/** An event loop that the same waiting tests can run on. */
interface Runtime
{
    public function stack(): StackInterface&TimerSupportedInterface;

    /** Runs the loop, starting with one task, until no task can go on. */
    public function run(Closure $main): void;

    /** Tasks start in the order in which they were spawned. Returns what cancel() takes. */
    public function spawn(Closure $task): mixed;

    public function sleep(float $seconds): void;

    public function cancel(mixed $task): void;

    /** Throws the runtime's own exception for a cancellation into the task. */
    public function abort(mixed $task): void;

    public function now(): float;
}
