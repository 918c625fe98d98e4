<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use RuntimeException;
use WeakReference;
use Windwalker\Pool\Exception\WaitTimeoutException;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\ScratchConnection;

/** What every stack that can wait must do. */
abstract class WaitingCases extends LoopTestCase
{
    abstract protected function runtime(): Runtime;

    protected function setUp(): void
    {
        parent::setUp();
        $this->runtime = $this->runtime();
        $this->stack = $this->runtime->stack();
    }

    public function testWaitersAreServedInOrderAndANewcomerCannotPass(): void
    {
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b', 'c']);
            $held->release();
            $this->events[] = 'released';
            $pool->getConnection()->release();
            $this->events[] = 'newcomer';
        });

        self::assertSame(['released', 'a', 'b', 'c', 'newcomer'], $this->events);
        self::assertSame([4, 0], [$pool->stats()->waits, $pool->stats()->waiting]);
    }

    public function testEveryWayOfFreeingASlotServesTheNextWaiter(): void
    {
        $pool = $this->pool(['maxUses' => 2, 'reclaimLeaks' => true], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->queue($pool, 'after a drop');
            $this->queue($pool, 'last use');
            $this->queue($pool, 'after maxUses', static fn () => null);
            $this->queue($pool, 'after a leak');
            $pool->dropConnection($held);
        });

        self::assertSame(['after a drop', 'last use', 'after maxUses', 'after a leak'], $this->events);
        self::assertCounts(1, 1, $pool);
    }

    public function testALeakAndAReleaseAtOnceServeTwoWaiters(): void
    {
        // The pool hears of a leak from scratch only as the connection is freed, and leaves the slot to a waiter.
        $built = 0;
        $builder = static function () use (&$built) {
            return $built++ === 0 ? new ScratchConnection() : new FakeConnection();
        };
        $pool = $this->pool(['maxSize' => 2, 'reclaimLeaks' => true], $this->stack, $builder);
        $this->inLoop(function () use ($pool) {
            [$leaked, $released] = self::borrow($pool, 2);
            $holdUntilBothAreServed = fn () => $this->until(fn () => count($this->events) === 2);
            array_map(fn ($name) => $this->queue($pool, $name, $holdUntilBothAreServed), ['a', 'b']);
            $leaked = null;
            $released->release();
        });

        self::assertSame(['a', 'b'], $this->events);
    }

    public function testAReclaimedLeakFromScratchServesAWaiterByTheNextCall(): void
    {
        $pool = $this->pool(['reclaimLeaks' => true], $this->stack, static fn () => new ScratchConnection());
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->queue($pool, 'a');
            unset($held);
            // Only a stock stack can wake a waiter without building for it.
            (new \ReflectionObject($this->stack))->isInternal() || $pool->maintain();
        });

        self::assertSame(['a'], $this->events);
        self::assertCount(1, $this->log->messages['warning']);
    }

    public function testEachWaiterGetsTheErrorOfItsOwnBuild(): void
    {
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b']);
            $pool->setConnectionBuilder(function () {
                $this->pause();
                throw new RuntimeException('refused');
            });
            $pool->dropConnection($held);
        });

        self::assertSame(['a: refused', 'b: refused'], $this->events);
        self::assertCounts(0, 0, $pool);
    }

    public function testAHandOffIsCheckedAndTheWaiterKeepsItsTurn(): void
    {
        $pool = $this->pool(['heartbeat' => 'lazy'], $this->stack);
        $this->inLoop(function () use ($pool) {
            $dead = $pool->getConnection();
            $dead->healthy = false;
            $dead->before['disconnect'] = fn () => $this->pause();
            $this->queue($pool, 'a', static function ($connection) use ($dead) {
                self::assertNotSame($dead, $connection);
                $connection->release();
            });
            $this->queue($pool, 'b');
            $dead->release();
        });

        self::assertSame(['a', 'b'], $this->events);
    }

    public function testAWaitTimesOutAndOnlyTheLogNamesTheHolder(): void
    {
        $pool = $this->pool(['waitTimeout' => 0.03], $this->stack);
        $this->inLoop(function () use ($pool) {
            [$held, $line, $start] = [$pool->getConnection(), __LINE__, $this->runtime->now()];

            $error = self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...));

            self::assertSame('Wait connection timeout or channel closed.', $error->getMessage());
            self::assertGreaterThan(0.029, $this->runtime->now() - $start);
            self::assertStringContainsString(__FILE__ . ":$line", $this->log->messages['warning'][0]);
            $held->release();
        });

        self::assertSame([1, 1, 0], [$pool->stats()->timeouts, count($pool), $this->stack->waitingCount()]);
        self::assertGreaterThan(0.0, $pool->stats()->waitSeconds);
    }

    public function testZeroAndHugeLimitsMeanNoLimit(): void
    {
        $pool = $this->pool(['maxWait' => 0], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            foreach ([0, -1, PHP_INT_MAX, INF] as $timeout) {
                $pool->options->waitTimeout = $timeout;
                $this->queue($pool, 'served');
            }
            $this->runtime->sleep(0.02);
            $held->release();
        });

        self::assertSame(array_fill(0, 4, 'served'), $this->events);
    }

    public function testMaxWaitTurnsAwayTheRest(): void
    {
        $pool = $this->pool(['maxWait' => 1], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b']);
            $held->release();
        });

        self::assertSame(['b: Waiting Consumer is full. max_wait=1 count=0', 'a'], $this->events);
        self::assertSame(1, $pool->stats()->rejected);
    }

    public function testAWaiterThatIsCancelledEvenAsItIsWokenPassesItsTurnOn(): void
    {
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $tasks = array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b', 'c']);
            $this->runtime->cancel($tasks[1]);
            $this->until(fn () => $this->events !== []);
            $this->runtime->cancel($tasks[0]);
            $held->release();
        });

        self::assertMatchesRegularExpression('/^b: .*cancelled.*a: .*cancelled.* c$/', implode(' ', $this->events));
        self::assertSame([0, 1], [$pool->stats()->timeouts, count($pool)]);
    }

    public function testConcurrentInitsAndBorrowsStayWithinMaxSize(): void
    {
        $pool = $this->pool(['maxSize' => 3], $this->stack, $this->buildSlowly(...));
        $this->inLoop(function () use ($pool) {
            foreach (range(1, 6) as $_) {
                $this->spawn(static function () use ($pool) {
                    $pool->init();
                    $pool->getConnection()->release();
                });
            }
        });

        self::assertSame([3, 3], [$pool->stats()->created, count($pool)]);
    }

    public function testMaintainServesWaitersWhenMaxSizeGrows(): void
    {
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->queue($pool, 'a');
            $pool->options->maxSize = 2;
            $pool->maintain();
            $this->until(fn () => $this->events === ['a']);
            $held->release();
        });

        self::assertCounts(2, 2, $pool);
    }

    public function testShutdownFailsWaitersAndWaitsForBorrowers(): void
    {
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->queue($pool, 'a');

            self::assertSame(1, $pool->shutdown(0.01));
            $this->spawn(function () use ($held) {
                $this->pause();
                $held->release();
            });
            self::assertSame(0, $pool->shutdown(3600));
            self::assertSame(['disconnect'], $held->calls);
        });

        self::assertSame(['a: The pool is shut down.'], $this->events);
    }

    public function testABorrowerWaitsForATimersPingAndTicksDoNotOverlap(): void
    {
        $pool = $this->pool(['heartbeat' => 'intervals', 'timerInterval' => 1], $this->stack);
        $this->inLoop(function () use ($pool) {
            $pool->createConnection()->before['ping'] = function () use ($pool) {
                $this->events[] = 'ping';
                $this->until(fn () => $this->stack->waitingCount() > 0);
                $pool->maintain();
                $this->events[] = 'pong';
            };
            $pool->init();
            $this->until(fn () => $this->events !== []);
            $pool->getConnection()->release();
            $this->events[] = 'borrowed';
            $pool->shutdown();
        });

        self::assertSame(['ping', 'pong', 'borrowed'], $this->events);
    }

    public function testTheTimerDoesNotKeepThePoolAlive(): void
    {
        $this->inLoop(function () {
            $pool = $this->pool(['timerInterval' => 1], $this->stack);
            $pool->init();
            $watch = WeakReference::create($pool);
            unset($pool);

            self::assertNull($watch->get());
        });
    }

    public function testTheStackWaitsWithoutAPool(): void
    {
        $this->inLoop(function () {
            $connections = [new FakeConnection(), new FakeConnection()];
            foreach ($connections as $expected) {
                $this->spawn(fn () => self::assertSame($expected, $this->stack->pop()));
            }
            $this->until(fn () => $this->stack->waitingCount() === 2);
            array_map($this->stack->push(...), $connections);

            self::assertSame(0, count($this->stack));
        });
    }

    public function testAPoolThatOverridesEveryStepKeepsTheOrderAndTheFraction(): void
    {
        $pool = $this->equip(new HookedPool([], $this->stack));
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            array_map(fn ($name) => $this->queue($pool, $name, $pool->dropConnection(...)), ['a', 'b', 'c']);
            $pool->options->waitTimeout = 0.01;
            self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...));
            $pool->dropConnection($held);
        });

        self::assertSame(['a', 'b', 'c'], $this->events);
    }

    public function testACrowdThatSometimesDropsAllWakes(): void
    {
        $pool = $this->pool(['maxSize' => 50], $this->stack);
        $this->inLoop(function () use ($pool) {
            foreach (range(1, 500) as $number) {
                $this->spawn(function () use ($pool, $number) {
                    $connection = $pool->getConnection();
                    $this->pause();
                    $this->events[] = $pool->totalCount();
                    $number % 3 ? $connection->release() : $pool->dropConnection($connection);
                });
            }
        });

        self::assertSame([500, 50], [count($this->events), max($this->events)]);
    }
}
