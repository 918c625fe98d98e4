<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use RuntimeException;
use Swoole\Coroutine\Channel;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Lease;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\SwooleStack;
use WindwalkerPool\Tests\Simulation\Overrider;
use WindwalkerPool\Tests\Support\PassesStackCallsOn;

/** PHP code can be interrupted between any two steps: by a signal handler, or by Swoole's scheduler. */
final class InterruptionTest extends LoopTestCase
{
    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testASignalHandlerThatThrowsInsideAStacksMethodLosesNoSlot(string $loop): void
    {
        self::skipUnless(function_exists('pcntl_signal') && function_exists('posix_kill'), 'pcntl or posix is missing');
        $wasAsync = pcntl_async_signals(true);
        pcntl_signal(SIGUSR1, static fn () => throw new DomainException());
        try {
            for ($nth = 1; $this->signalAtCall($loop, $nth); $nth++) {
            }
        } finally {
            pcntl_signal(SIGUSR1, SIG_DFL);
            pcntl_async_signals($wasAsync);
        }

        self::assertGreaterThan(10, $nth);
    }

    /** The channel's throw stands for a handler that PHP runs just as the channel's pop() returns. */
    public function testAnExceptionAsAWaitInTheChannelEndsLosesNoConnection(): void
    {
        $this->on('Swoole');
        $this->stack = new class (1) extends SwooleStack {
            use PassesStackCallsOn;

            public function interruptOnce(): void
            {
                $this->channel = new class (1) extends Channel {
                    private int $pops = 0;

                    public function pop(float $timeout = -1): mixed
                    {
                        $popped = parent::pop($timeout);

                        return $this->pops++ === 0 ? throw new RuntimeException('signal') : $popped;
                    }
                };
            }
        };
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->stack->interruptOnce();
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b']);
            $held->release();
        });

        self::assertSame(['a: signal', 'b'], $this->events);
        self::assertCounts(1, 1, $pool);
    }

    public function testAPopThatIsBeatenToItsConnectionWaitsNoLongerThanWaitTimeout(): void
    {
        $this->on('Fibers');
        $stack = new (Overrider::subclass(FiberStack::class, ['pop']))($this->runtime->scheduler);
        $pool = $this->pool(['waitTimeout' => 2], $stack);
        $pool->init();
        $stack->hook = static function () use ($stack, &$taken) {
            $stack->hook = null;
            $taken = $stack->pop();
        };
        $this->inLoop(fn () => $this->attempt('borrower', $pool->getConnection(...)));

        self::assertSame(['borrower' => WaitTimeoutException::class], $this->events);
    }

    public function testAPushThatEndsAtAnyPointOfAWaitersStepsServesIt(): void
    {
        for ($nth = 1; $this->endPushAtCall($nth); $nth++) {
        }

        self::assertGreaterThan(4, $nth);
    }

    /** A slow push ends while the waiter is in its nth override of the pool's. False if there are fewer. */
    private function endPushAtCall(int $nth): bool
    {
        $this->on('Fibers');
        [$this->events, $loop] = [[], $this->runtime->scheduler];
        $stack = new (Overrider::subclass(FiberStack::class, ['push', 'pop']))($loop);
        $pool = $this->equip(new (Overrider::subclass(ConnectionPool::class, ['totalCount']))([], $stack));
        [$stack->hook, $pool->hook] = [null, null];
        $this->inLoop(function () use ($pool, $stack, $loop, &$nth) {
            [$held, $releaser] = [$pool->getConnection(), $loop->currentId()];
            $stack->hook = static fn () => $loop->currentId() === $releaser && $loop->sleep(1);
            $pool->hook = static function () use ($loop, $releaser, &$nth) {
                $loop->currentId() !== $releaser && --$nth === 0 && $loop->sleep(5);
            };
            $this->attempt('waiter', $pool->getConnection(...));
            $held->release();
        });

        self::assertSame(['waiter' => 'returned'], $this->events);

        return $nth <= 0;
    }

    /** Three tasks share a connection, and the signal comes in the nth override. False if there are fewer. */
    private function signalAtCall(string $loop, int $nth): bool
    {
        $this->on($loop);
        $this->events = [];
        [$base, $argument] = match (true) {
            $this->runtime instanceof SwooleRuntime => [SwooleStack::class, 1],
            default => [FiberStack::class, $this->runtime->scheduler ?? null],
        };
        $methods = str_contains($loop, 'overridden') ? ['push', 'pop', 'count', 'waitingCount'] : ['push', 'count'];
        $stack = new (Overrider::subclass($base, $methods))($argument);
        $pool = $this->pool([], $stack);
        $stack->hook = static function () use (&$nth) {
            --$nth === 0 && posix_kill(getmypid(), SIGUSR1);
        };
        $this->inLoop(function () use ($pool, $stack) {
            foreach (['release', 'drop', 'release'] as $index => $end) {
                $this->attempt("task $index", function () use ($pool, $end) {
                    $lease = Lease::from($pool);
                    $this->runtime->sleep(0.001);
                    $lease->$end();
                });
            }
            $this->until(fn () => count($this->events) === 3);
            $stack->hook = null;

            self::assertGreaterThan(1, array_count_values($this->events)['returned']);
            self::assertNotNull($lease = Lease::tryFrom($pool));
            self::assertNull(Lease::tryFrom($pool));
        });

        return $nth <= 0;
    }
}
