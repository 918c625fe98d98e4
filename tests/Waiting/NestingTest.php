<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use PHPUnit\Framework\Attributes\DataProvider;
use SplStack;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Lease;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\HookedPool;

/** A borrow from inside withConnection() is refused only if it would wait for ever. */
final class NestingTest extends LoopTestCase
{
    private static function nest(ConnectionPool $pool): void
    {
        $pool->withConnection(static fn () => $pool->withConnection(static fn () => null));
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testTheOnlyHolderIsRefusedHoweverItAsks(string $loop): void
    {
        foreach ([ConnectionPool::class, HookedPool::class] as $class) {
            $this->on($loop);
            $pool = $this->equip(new $class([], $this->stack));
            $this->inLoop(static function () use ($pool) {
                $pool->withConnection(static function () use ($pool) {
                    $callback = static fn () => $pool->withConnection(static fn () => null);
                    foreach ([$pool->getConnection(...), $callback, static fn () => Lease::from($pool)] as $borrow) {
                        self::assertThrows(ConnectionPoolException::class, $borrow, 'nested');
                    }
                });

                self::assertSame([3, 0], [$pool->stats()->rejected, $pool->stats()->waiting]);
                self::assertCounts(1, 1, $pool);
            });
        }
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testOfSeveralHoldersOnlyTheLastToAskIsRefused(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['maxSize' => 3], $this->stack);
        $this->inLoop(function () use ($pool) {
            foreach (['a', 'b', 'c'] as $ahead => $name) {
                $this->attempt($name, fn () => $pool->withConnection(function () use ($pool, $ahead) {
                    $this->until(fn () => $pool->stats()->borrowed === 3 && $this->stack->waitingCount() === $ahead);
                    $pool->getConnection()->release();
                }));
            }
        });

        $expected = ['a' => 'returned', 'b' => 'returned', 'c' => ConnectionPoolException::class];
        self::assertEquals($expected, $this->events);
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testItWaitsWhileAnotherHolderCanStillRelease(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['maxSize' => 2], $this->stack);
        $this->inLoop(function () use ($pool) {
            $pool->withConnection(function () use ($pool) {
                $this->attempt('nested', static fn () => self::nest($pool));
                $this->until(fn () => $this->stack->waitingCount() === 1 || $this->events);
            });
        });

        self::assertSame(['nested' => 'returned'], $this->events);
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testItWaitsWhileAFreedSlotIsOnItsWayToAnotherHolder(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['maxSize' => 3], $this->stack);
        $this->inLoop(fn () => $pool->withConnection(function () use ($pool) {
            $third = $pool->getConnection();
            $this->attempt('nested', static fn () => self::nest($pool));
            $this->until(fn () => $this->stack->waitingCount() === 1);
            $pool->dropConnection($third);
            $pool->getConnection()->release();
        }));

        self::assertSame(['nested' => 'returned'], $this->events);
    }

    public function testAStockStackThatCannotWaitRefusesAsItAlwaysDoes(): void
    {
        $pool = $this->pool([], new PhpStack(new SplStack()));

        self::assertThrows(ConnectionPoolException::class, static fn () => self::nest($pool), 'No connections in pool');
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testAHolderThatStartsAnotherTaskIsNotThatTasksHolder(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool([], $this->stack);
        $this->inLoop(fn () => $pool->withConnection(fn () => $this->queue($pool, 'child')));

        self::assertSame(['child'], $this->events);
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testACallbackThatHasGivenItsConnectionBackMayWait(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool([], $this->stack);
        $this->inLoop(fn () => $pool->withConnection(function (FakeConnection $own) use ($pool) {
            $own->release();
            $this->queue($pool, 'other', function (FakeConnection $connection) {
                $this->until(fn () => $this->stack->waitingCount() === 1);
                $connection->release();
            });
            $pool->getConnection()->release();
            $this->events[] = 'again';
        }));

        self::assertSame(['other', 'again'], $this->events);
    }

    /** @dataProvider loopsWithShortTimeOuts */
    #[DataProvider('loopsWithShortTimeOuts')]
    public function testATimeOutDoesNotPutOffTheRefusal(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['waitTimeout' => 600], $this->stack);

        $this->inLoop(fn () => self::assertThrows(ConnectionPoolException::class, fn () => self::nest($pool)));
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testAWaitInAnotherPoolIsNotNested(string $loop): void
    {
        $this->on($loop);
        [$outer, $inner] = [$this->pool([], $this->runtime->stack()), $this->pool([], $this->stack)];
        $this->inLoop(function () use ($outer, $inner) {
            $inner->withConnection(function () use ($outer, $inner) {
                $this->attempt('both', fn () => $outer->withConnection(fn () => $inner->getConnection()->release()));
                $this->until(fn () => $this->stack->waitingCount() === 1 || $this->events);
            });
        });

        self::assertSame(['both' => 'returned'], $this->events);
    }
}
