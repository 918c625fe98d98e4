<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use Closure;
use DomainException;
use LogicException;
use PHPUnit\Framework\Attributes\DataProvider;
use TypeError;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\Enum\Heartbeat;
use WindwalkerPool\Tests\Support\ArrayStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\TestCase;

final class MaintainTest extends TestCase
{
    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testItClosesTheExpiredAndRefillsToMinSize(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 5, 'minSize' => 3, 'maxLifetime' => 100], $stack());
        self::releaseAll($all = self::borrow($pool, 5));
        $all[0]->backdate(lastUse: 1000);
        $all[2]->backdate(creation: 1000);
        $all[3]->setState(ConnectionState::ABANDONED);

        $pool->maintain();

        self::assertSame([1, 0, 1, 1, 0], array_map(static fn ($c) => $c->count('disconnect'), $all));
        self::assertCounts(3, 3, $pool);
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testIntervalsPingsTheIdleWithoutBorrowingThem(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 4, 'heartbeat' => Heartbeat::INTERVALS], $stack());
        [$held, $alive, $dead, $broken] = self::borrow($pool, 4);
        self::releaseAll([$alive, $dead, $broken]);
        $dead->healthy = false;
        $broken->before['ping'] = static fn () => throw new DomainException('gone away');

        $pool->maintain();

        self::assertSame([[], ['ping'], 1], [$held->calls, $alive->calls, $alive->getCurrentUses()]);
        self::assertSame(ConnectionState::ABANDONED, $dead->getState());
        self::assertSame(['Error while pinging connection: gone away'], $this->log->messages['warning']);
        self::assertCounts(1, 2, $pool);
    }

    public function testACustomStackIsSweptOncePerPass(): void
    {
        $pool = $this->pool(['maxSize' => 200, 'minSize' => 0], $stack = new ArrayStack());
        $pool->init();
        array_map(static fn ($connection) => $connection->backdate(1000), array_slice($stack->idle, 100));

        $pool->maintain();

        self::assertCounts(100, 100, $pool);
        self::assertCount(200, $stack->timeouts);
    }

    public function testALongBorrowIsWarnedOfOnce(): void
    {
        $pool = $this->pool(['maxSize' => 2, 'leakTimeout' => 5]);
        [$brief, $slow, $line] = [$pool->getConnection(), $pool->getConnection()->backdate(10), __LINE__];
        $since = date('Y-m-d H:i:s', $slow->getLastTime());

        $pool->maintain();
        $pool->maintain();

        $warning = "Connection leak detected: {$slow->getId()}, last used at $since";
        self::assertSame([$warning], $this->log->messages['warning']);
        self::assertSame([['borrowed_at' => [__FILE__ . ":$line"]]], $this->log->contexts);

        $slow->release();
        $pool->getConnection()->backdate(10);
        $pool->maintain();
        self::assertSame(2, $pool->stats()->leaks);
    }

    public function testABuildErrorIsThrownToACallerAndLoggedByTheTimer(): void
    {
        $pool = $this->pool(['timerInterval' => 1], $stack = new ArrayStack());
        $pool->init();
        $pool->close();
        $pool->setConnectionBuilder(static fn () => throw new DomainException('refused'));

        self::assertThrows(DomainException::class, $pool->maintain(...));
        $this->log->listener = static fn () => throw new LogicException('The logger is down too');
        $logged = self::errorLogOf(static fn () => ($stack->tick)(42));

        self::assertSame(['Error while maintaining the pool: refused'], $this->log->messages['warning']);
        self::assertStringEndsWith("in a background task: LogicException: The logger is down too\n", $logged);
    }

    public function testATickThatIsTheLastToHoldThePoolContainsItsDestructorsError(): void
    {
        $pool = $this->pool(['timerInterval' => 1, 'heartbeat' => 'intervals'], $stack = new ArrayStack());
        $pool->createConnection()->before['ping'] = static function () use (&$pool) {
            $pool = null;
        };
        $pool->init();
        $this->log->listener = static fn () => throw new LogicException('while closing');

        self::assertStringContainsString('LogicException: while closing', self::errorLogOf($stack->tick));
    }

    public function testWithoutAnIntervalNoTimerStarts(): void
    {
        $this->pool([], $stack = new ArrayStack())->init();

        self::assertNull($stack->tick);
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testALoweredMaxSizeClosesOnlyTheIdleSurplus(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 6, 'minSize' => 6], $stack());
        $pool->init();
        $held = self::borrow($pool, 2);
        foreach ([[3, 1], [1, 0]] as [$pool->options->maxSize, $idle]) {
            $pool->maintain();

            self::assertCounts($idle, $idle + 2, $pool);
        }
        self::assertSame([[], []], array_column($held, 'calls'));
        self::releaseAll($held);
        self::assertCounts(1, 1, $pool);
    }

    public function testACustomStacksTimerStartsEvenIfInitThrows(): void
    {
        $pool = $this->pool(['timerInterval' => 7], $stack = new ArrayStack(), static fn () => 'no connection');

        self::assertThrows(TypeError::class, $pool->init(...));
        $pool->setConnectionBuilder(static fn () => new FakeConnection());
        ($stack->tick)();

        self::assertSame([7, 1], [$stack->interval, count($pool)]);
    }
}
