<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use Closure;
use Windwalker\Pool\Stack\StackInterface;

/** An event loop that a simulation can run on. */
interface Loop
{
    /** Seconds in one unit of a simulation's time. */
    public function unit(): float;

    /** The stock stack that can wait here, and its constructor's arguments. */
    public function stockStack(): array;

    /** A stack from scratch whose pop() waits. */
    public function scratchStack(Simulation $simulation): StackInterface;

    public function spawn(Closure $task): int;

    /** Zero outside any task. */
    public function currentTask(): int;

    public function sleep(float $seconds): void;

    public function canCancel(): bool;

    /** Throws a cancellation into a task, wherever it is suspended. */
    public function cancel(int $task): void;

    /** Runs until no task can go on. */
    public function run(Closure $start, Closure $afterEachStep): void;
}
