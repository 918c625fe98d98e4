<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Amp\CancelledException;
use Closure;
use RuntimeException;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\TimerSupportedInterface;
use WindwalkerPool\Tests\Support\ManualScheduler;

class ManualRuntime implements Runtime
{
    public readonly ManualScheduler $scheduler;

    public function __construct()
    {
        $this->scheduler = new ManualScheduler();
    }

    public function stack(): StackInterface&TimerSupportedInterface
    {
        return new FiberStack($this->scheduler);
    }

    public function run(Closure $main): void
    {
        $this->spawn($main);
        $this->scheduler->run();
    }

    public function spawn(Closure $task): mixed
    {
        return $this->scheduler->spawn($task);
    }

    public function sleep(float $seconds): void
    {
        $this->scheduler->sleep($seconds);
    }

    public function cancel(mixed $task): void
    {
        $this->scheduler->interrupt($task, new RuntimeException('cancelled'));
    }

    public function abort(mixed $task): void
    {
        $this->scheduler->interrupt($task, new CancelledException());
    }

    public function now(): float
    {
        // A deadline runs on the real clock too, so the real time that passes counts.
        return $this->scheduler->now + hrtime(true) / 1e9;
    }
}
