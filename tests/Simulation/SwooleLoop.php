<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use Closure;
use Swoole\Coroutine;
use Swoole\Timer;
use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\SwooleStack;
use WindwalkerPool\Tests\Waiting\SwooleRuntime;

final class SwooleLoop implements Loop
{
    public function unit(): float
    {
        return 0.002;
    }

    public function stockStack(): array
    {
        return [SwooleStack::class, [2]];
    }

    /** Either a subclass that uses its channel directly, or a stack with a channel of its own. */
    public function scratchStack(Simulation $simulation): StackInterface
    {
        $subclass = new class (2) extends SwooleStack {
            public function pop(?int $timeout = null): ConnectionInterface
            {
                return $this->channel->pop($timeout ?? -1) ?: throw new WaitTimeoutException('Timed out');
            }
        };

        return $simulation->chance(50) ? $subclass : new class (new Coroutine\Channel(100)) implements StackInterface {
            public function __construct(private Coroutine\Channel $channel)
            {
            }

            public function push(ConnectionInterface $connection): void
            {
                $this->channel->push($connection);
            }

            public function pop(?int $timeout = null): ConnectionInterface
            {
                return $this->channel->pop($timeout ?? -1) ?: throw new WaitTimeoutException('Timed out');
            }

            public function count(): int
            {
                return $this->channel->length();
            }

            public function waitingCount(): int
            {
                return $this->channel->stats()['consumer_num'];
            }
        };
    }

    public function spawn(Closure $task): int
    {
        return Coroutine::create($task);
    }

    public function currentTask(): int
    {
        return max(0, Coroutine::getCid());
    }

    public function sleep(float $seconds): void
    {
        SwooleRuntime::nap(max($seconds, 0.001));
    }

    public function canCancel(): bool
    {
        return class_exists(Coroutine\CanceledException::class);
    }

    public function cancel(int $task): void
    {
        Coroutine::cancel($task, true);
    }

    public function run(Closure $start, Closure $afterEachStep): void
    {
        Coroutine::set(['hook_flags' => 0, 'enable_deadlock_check' => false]);
        SwooleRuntime::loop(static function () use ($start, $afterEachStep): void {
            $start();
            foreach (range(1, 30) as $milliseconds) {
                Timer::after($milliseconds, static fn () => $afterEachStep());
            }
        });
    }
}
