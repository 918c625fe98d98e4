<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use Amp\CancelledException;
use Closure;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\StackInterface;
use WindwalkerPool\Tests\Support\ManualScheduler;

/** Deterministic: the seed decides the interleaving. */
final class FiberLoop implements Loop
{
    public readonly ManualScheduler $scheduler;

    public function __construct(int $seed, float $grain = 0.001)
    {
        $this->scheduler = new ManualScheduler(new Randomizer(new Mt19937($seed)), $grain);
    }

    public function unit(): float
    {
        return 1;
    }

    public function stockStack(): array
    {
        return [FiberStack::class, [$this->scheduler]];
    }

    public function scratchStack(Simulation $simulation): StackInterface
    {
        return new SimulatedStack($simulation, $this->scheduler);
    }

    public function spawn(Closure $task): int
    {
        return $this->scheduler->spawn($task);
    }

    public function currentTask(): int
    {
        return $this->scheduler->currentId();
    }

    public function sleep(float $seconds): void
    {
        $this->scheduler->sleep($seconds);
    }

    public function canCancel(): bool
    {
        return true;
    }

    public function cancel(int $task): void
    {
        $this->scheduler->interrupt($task, new CancelledException());
    }

    public function run(Closure $start, Closure $afterEachStep): void
    {
        $start();
        $this->scheduler->run($afterEachStep);
    }
}
