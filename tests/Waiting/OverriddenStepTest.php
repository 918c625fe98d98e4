<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Closure;
use PHPUnit\Framework\Attributes\DataProvider;
use RuntimeException;
use Windwalker\Pool\ConnectionPool;
use WindwalkerPool\Tests\Simulation\Overrider;
use WindwalkerPool\Tests\Support\FakeConnection;

/** Waiting is the same whichever step of the pool a subclass overrides, and whatever the stack. */
final class OverriddenStepTest extends LoopTestCase
{
    private const STEPS = [
        'getConnection', 'pop', 'createAndPop', 'createConnection', 'clearExpiredAndPop', 'popPreprocess', 'release',
        'dropConnection', 'count', 'totalCount',
    ];

    /** Runs the scenario once for each step, on a pool that overrides only that step. */
    private function withEachStep(string $loop, array $options, Closure $scenario): void
    {
        foreach (self::STEPS as $step) {
            $this->on($loop);
            $this->events = [];
            $class = Overrider::subclass(ConnectionPool::class, [$step]);
            $pool = $this->equip(new $class($options, $this->stack), $this->buildSlowly(...));
            $this->inLoop(static fn () => $scenario($pool, "$step() is overridden"));
        }
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testEveryCallerOfAColdPoolIsServed(string $loop): void
    {
        $this->withEachStep($loop, ['maxSize' => 2, 'minSize' => 2], function (ConnectionPool $pool, string $case) {
            foreach (range('a', 'e') as $name) {
                $this->attempt($name, static fn () => $pool->getConnection()->release());
            }
            $this->until(fn () => count($this->events) === 5);

            self::assertSame(['returned' => 5], array_count_values($this->events), $case);
            self::assertSame([2, 2], [count($pool), $pool->stats()->created], $case);
        });
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testRetiringDuringAWaitersBuildFailsNobody(string $loop): void
    {
        $this->withEachStep($loop, [], function (ConnectionPool $pool, string $case) {
            $pool->setConnectionBuilder(static fn () => new FakeConnection());
            $held = $pool->getConnection();
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b']);
            $pool->setConnectionBuilder(function () use ($pool) {
                $pool->setConnectionBuilder(static fn () => new FakeConnection());
                $this->spawn($pool->retireAll(...));

                return $this->buildSlowly();
            });
            $pool->dropConnection($held);
            $this->until(fn () => count($this->events) === 2);

            self::assertEqualsCanonicalizing(['a', 'b'], $this->events, $case);
            self::assertCounts(1, 1, $pool);
        });
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testAFailedBuildGoesToOneWaiterAndTheNextIsServed(string $loop): void
    {
        $this->withEachStep($loop, [], function (ConnectionPool $pool, string $case) {
            $pool->setConnectionBuilder(static fn () => new FakeConnection());
            $held = $pool->getConnection();
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b']);
            $pool->setConnectionBuilder(static function () use ($pool) {
                $pool->setConnectionBuilder(static fn () => new FakeConnection());
                throw new RuntimeException('refused');
            });
            $pool->dropConnection($held);
            $this->until(fn () => count($this->events) === 2);

            self::assertEqualsCanonicalizing(['a: refused', 'b'], $this->events, $case);
            self::assertCounts(1, 1, $pool);
        });
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testAShutdownFailsEveryWaiter(string $loop): void
    {
        $this->withEachStep($loop, [], function (ConnectionPool $pool, string $case) {
            $pool->setConnectionBuilder(static fn () => new FakeConnection());
            $held = $pool->getConnection();
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b']);

            self::assertSame(1, $pool->shutdown(), $case);
            $this->until(fn () => count($this->events) === 2);
            $held->release();

            $refusals = ['a: The pool is shut down.', 'b: The pool is shut down.'];
            self::assertEqualsCanonicalizing($refusals, $this->events, $case);
            self::assertCounts(0, 0, $pool);
        });
    }
}
