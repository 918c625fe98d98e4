<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Closure;
use Swoole\Coroutine;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\SwooleStack;
use Windwalker\Pool\Stack\TimerSupportedInterface;

class SwooleRuntime implements Runtime
{
    public function __construct(private int $hooks = 0)
    {
    }

    public function stack(): StackInterface&TimerSupportedInterface
    {
        return new SwooleStack(1);
    }

    public function run(Closure $main): void
    {
        Coroutine::set(['hook_flags' => $this->hooks, 'enable_deadlock_check' => false]);
        Coroutine\run($main);
        \Swoole\Runtime::enableCoroutine(0);
    }

    public function spawn(Closure $task): mixed
    {
        return Coroutine::create($task);
    }

    public function sleep(float $seconds): void
    {
        Coroutine::sleep($seconds);
    }

    public function cancel(mixed $task): void
    {
        Coroutine::cancel($task);
    }

    public function now(): float
    {
        return hrtime(true) / 1e9;
    }
}
