<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Amp\CancelledException;
use Closure;
use Revolt\EventLoop;
use RuntimeException;
use stdClass;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\TimerSupportedInterface;

final class RevoltRuntime implements Runtime
{
    public function stack(): StackInterface&TimerSupportedInterface
    {
        return new FiberStack();
    }

    public function run(Closure $main): void
    {
        $this->spawn($main);
        EventLoop::run();
    }

    public function spawn(Closure $task): mixed
    {
        $handle = new stdClass();
        EventLoop::queue(static function () use ($task, $handle): void {
            $handle->suspension = EventLoop::getSuspension();
            $task();
        });

        return $handle;
    }

    public function sleep(float $seconds): void
    {
        $suspension = EventLoop::getSuspension();
        $timer = EventLoop::delay($seconds, static fn () => $suspension->resume());
        try {
            $suspension->suspend();
        } finally {
            EventLoop::cancel($timer);
        }
    }

    public function cancel(mixed $task): void
    {
        $task->suspension->throw(new RuntimeException('cancelled'));
    }

    public function abort(mixed $task): void
    {
        $task->suspension->throw(new CancelledException());
    }

    public function now(): float
    {
        return hrtime(true) / 1e9;
    }
}
