<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Closure;
use PHPUnit\Framework\Assert;
use Swoole\Coroutine;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\SwooleStack;
use Windwalker\Pool\Stack\TimerSupportedInterface;

/** Swoole or OpenSwoole, whichever is loaded. */
class SwooleRuntime implements Runtime
{
    public function __construct(private int $hooks = 0)
    {
    }

    public static function isOpenSwoole(): bool
    {
        return extension_loaded('openswoole');
    }

    public static function skipIfMissing(): void
    {
        if (!class_exists(Coroutine::class)) {
            Assert::markTestSkipped('Swoole is missing: set SWOOLE_EXTENSION to a swoole.so or an openswoole.so');
        }
    }

    /** Runs the loop with one coroutine. */
    public static function loop(Closure $main): void
    {
        self::isOpenSwoole() ? Coroutine::run($main) : Coroutine\run($main);
    }

    public static function nap(float $seconds): void
    {
        self::isOpenSwoole() ? Coroutine::usleep((int) ($seconds * 1e6)) : Coroutine::sleep($seconds);
    }

    public function stack(): StackInterface&TimerSupportedInterface
    {
        return new SwooleStack(1);
    }

    public function run(Closure $main): void
    {
        Coroutine::set(['hook_flags' => $this->hooks, 'enable_deadlock_check' => false]);
        self::loop($main);
        self::isOpenSwoole() || \Swoole\Runtime::enableCoroutine(0);
    }

    public function spawn(Closure $task): mixed
    {
        return Coroutine::create($task);
    }

    public function sleep(float $seconds): void
    {
        self::nap($seconds);
    }

    public function cancel(mixed $task): void
    {
        Coroutine::cancel($task);
    }

    public function abort(mixed $task): void
    {
        Coroutine::cancel($task, true);
    }

    public function now(): float
    {
        return hrtime(true) / 1e9;
    }
}
