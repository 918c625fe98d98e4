<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Closure;
use Fiber;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Lease;
use WindwalkerPool\Tests\Support\HookedPool;

/** How long a lease waits, and whom its end serves. */
final class LeaseWaitTest extends LoopTestCase
{
    /** Runs the scenario on a stock pool, and on one that overrides every step. */
    private function onBothPools(string $loop, array $options, Closure $scenario): void
    {
        foreach ([ConnectionPool::class, HookedPool::class] as $class) {
            $this->on($loop);
            $this->events = [];
            $pool = $this->equip(new $class($options, $this->stack));
            $this->inLoop(static fn () => $scenario($pool));
        }
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testZeroDoesNotWait(string $loop): void
    {
        $this->onBothPools($loop, [], static function (ConnectionPool $pool) {
            $lease = Lease::from($pool, 0);

            self::assertNull(Lease::tryFrom($pool));
            self::assertThrows(WaitTimeoutException::class, static fn () => Lease::from($pool, 0.0), 'does not wait');
            self::assertSame([0, 2], [$pool->stats()->waits, $pool->stats()->rejected]);
            $lease->release();
        });
    }

    /** @dataProvider loopsWithShortTimeOuts */
    #[DataProvider('loopsWithShortTimeOuts')]
    public function testItsTimeOutTakesThePlaceOfThePools(string $loop): void
    {
        $this->onBothPools($loop, [], function (ConnectionPool $pool) {
            $lease = Lease::from($pool);
            self::assertThrows(WaitTimeoutException::class, static fn () => Lease::from($pool, self::MOMENT));

            $pool->options->waitTimeout = self::MOMENT;
            $this->attempt('patient', static fn () => Lease::from($pool, 3600));
            $this->attempt('unlimited', static fn () => Lease::from($pool, -1));
            $this->until(fn () => $this->stack->waitingCount() === 2);
            self::assertThrows(WaitTimeoutException::class, static fn () => Lease::from($pool, null));
            $lease->release();
            $this->until(fn () => count($this->events) === 2);

            self::assertSame(['patient' => 'returned', 'unlimited' => 'returned'], $this->events);
            self::assertSame(2, $pool->stats()->timeouts);
        });
    }

    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testTryFromPassesNoWaiter(string $loop): void
    {
        $this->onBothPools($loop, [], function (ConnectionPool $pool) {
            foreach (['release', 'drop'] as $end) {
                $lease = Lease::from($pool);
                $this->queue($pool, $end);
                $lease->$end();

                self::assertNull(Lease::tryFrom($pool));
                $this->until(fn () => in_array($end, $this->events, true));
            }
        });
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testDestroyingItServesAWaiter(string $loop): void
    {
        $this->onBothPools($loop, [], function (ConnectionPool $pool) {
            $lease = Lease::from($pool);
            $this->queue($pool, 'next');
            unset($lease);
            $this->until(fn () => $this->events === ['next']);

            self::assertSame([1, 0], [$pool->stats()->created, $pool->stats()->leaks]);
        });
    }

    public function testAFiberThatIsDestroyedEndsItsLease(): void
    {
        $this->onBothPools('Fibers', [], function (ConnectionPool $pool) {
            $holder = $this->runtime->spawn(static fn () => [Lease::from($pool), Fiber::suspend()]);
            $this->queue($pool, 'next');
            $this->runtime->scheduler->forget($holder);
            $this->until(fn () => $this->events === ['next']);

            self::assertSame([1, 0], [$pool->stats()->created, $pool->stats()->leaks]);
        });
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testDestroyingItServesAWaiterEvenIfTheResetHasToWait(string $loop): void
    {
        $this->onBothPools($loop, ['onReset' => $this->pause(...)], function (ConnectionPool $pool) {
            $lease = Lease::from($pool);
            $this->queue($pool, 'next');
            unset($lease);
            $this->until(fn () => $this->events === ['next'] && count($pool) === 1);

            self::assertSame([1, 0], [$pool->totalCount(), $pool->stats()->leaks]);
        });
    }

    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testItsDestructorLeavesAResetThatWaitsToATask(string $loop): void
    {
        $onReset = function (): void {
            $this->pause();
            $this->events[] = 'reset';
        };
        $this->onBothPools($loop, compact('onReset'), function (ConnectionPool $pool) {
            Lease::from($pool);
            $this->events[] = 'destroyed';
            $this->until(fn () => count($this->events) === 2 && count($pool) === 1);

            self::assertSame([['destroyed', 'reset'], 1], [$this->events, $pool->stats()->created]);
        });
    }
}
