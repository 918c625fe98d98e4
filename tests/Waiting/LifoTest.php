<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Stack\SwooleStack;
use WindwalkerPool\Tests\Support\HookedPool;

final class LifoTest extends LoopTestCase
{
    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testTheOptionIsLiveAndSaysWhichEndIsLent(string $loop): void
    {
        foreach ([ConnectionPool::class, HookedPool::class] as $class) {
            $this->on($loop);
            $pool = $this->equip(new $class(['maxSize' => 4, 'lifo' => true], $this->stack));
            $this->inLoop(static function () use ($pool) {
                self::releaseAll($returned = self::borrow($pool, 4));
                self::assertSame(array_reverse($returned), self::borrow($pool, 4));

                self::releaseAll($returned);
                $pool->options->lifo = false;
                self::assertSame($returned, self::borrow($pool, 4));
                self::releaseAll($returned);
            });
        }
    }

    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testAQuietPoolKeepsUsingOneConnectionAcrossHousekeeping(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['maxSize' => 4, 'lifo' => true, 'heartbeat' => 'intervals'], $this->stack);
        $this->inLoop(static function () use ($pool) {
            self::releaseAll($all = self::borrow($pool, 4));
            foreach ([1, 0, 2] as $expiring) {
                $all[$expiring]->backdate(100);
                $pool->maintain();

                self::assertSame($all[3], $pool->withConnection(static fn ($connection) => $connection));
            }
            self::assertCounts(1, 1, $pool);
        });
    }

    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testDroppingIdleConnectionsKeepsTheOrderOfTheRest(string $loop): void
    {
        foreach ([[3], [0, 1], [7, 6], [4, 3, 5], [6, 1, 4, 0, 3], [0, 1, 2, 3, 4, 5, 6]] as $dropped) {
            foreach ([false, true] as $isLifo) {
                $this->on($loop);
                $pool = $this->pool(['maxSize' => 8, 'lifo' => $isLifo], $this->stack);
                $this->inLoop(static function () use ($pool, $dropped, $isLifo) {
                    self::releaseAll($all = self::borrow($pool, 8));
                    foreach ($dropped as $index) {
                        $pool->dropConnection($all[$index]);
                    }
                    $rest = array_values(array_diff_key($all, array_flip($dropped)));

                    self::assertCounts(count($rest), count($rest), $pool);
                    self::assertSame($isLifo ? array_reverse($rest) : $rest, self::borrow($pool, count($rest)));
                    self::assertCounts(0, count($rest), $pool);
                    self::releaseAll($rest);
                    self::assertCounts(count($rest), count($rest), $pool);
                });
            }
        }
    }

    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testABorrowerGoesOnFromTheSameEndAfterAFailedPing(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['maxSize' => 3, 'heartbeat' => 'lazy'], $this->stack);
        $this->inLoop(static function () use ($pool) {
            self::releaseAll($returned = self::borrow($pool, 3));
            $returned[2]->healthy = false;
            $pool->options->lifo = true;

            self::assertSame($returned[1], $pool->getConnection());
        });
    }

    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testWaitersKeepTheirOrder(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['maxSize' => 2, 'lifo' => true], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = self::borrow($pool, 2);
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b', 'c', 'd']);
            self::releaseAll($held);
        });

        self::assertSame(['a', 'b', 'c', 'd'], $this->events);
    }

    public function testASwooleSubclassKeepsTheOrderOutsideACoroutine(): void
    {
        SwooleRuntime::skipIfMissing();
        $this->runtime = new SwooleRuntime();
        $pool = $this->pool(['maxSize' => 3, 'lifo' => true], new class (2) extends SwooleStack {
        });
        $this->inLoop(static function () use ($pool, &$returned) {
            self::releaseAll($returned = self::borrow($pool, 3));
        });

        self::assertSame(array_reverse($returned), self::borrow($pool, 3));
    }
}
