<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use Closure;
use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use stdClass;
use TypeError;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\ArrayStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\TestCase;

final class BorrowTest extends TestCase
{
    public function testBelowMinSizeItBuildsEvenThoughOneIsIdle(): void
    {
        $pool = $this->pool(['maxSize' => 3, 'minSize' => 2]);
        $idle = $pool->createConnection();

        $borrowed = $pool->getConnection();

        self::assertNotSame($idle, $borrowed);
        self::assertCounts(1, 2, $pool);
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testBelowMinSizeItLendsTheNewConnectionOnAnyStack(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 3, 'minSize' => 2], $stack());
        $expired = $pool->createConnection()->backdate(lastUse: 1000);

        self::assertNotSame($expired, $held = $pool->getConnection());
        self::assertSame(1, $held->getCurrentUses());
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testItPrefersAnIdleConnectionAndThenBuildsUpToMaxSize(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 3], $stack());
        $idle = $pool->createConnection();

        $held = self::borrow($pool, 3);

        self::assertSame($idle, $held[0]);
        self::assertCount(3, array_unique(array_map(spl_object_id(...), $held)));
        self::assertCounts(0, 3, $pool);
    }

    public function testAPhpStackRefusesAtOnceWhenExhausted(): void
    {
        $pool = $this->pool(['waitTimeout' => 3600]);
        $held = $pool->getConnection();

        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'No connections in pool');
        $held->release();
        self::assertSame($held, $pool->getConnection());
    }

    public function testTheDefaultStackKeepsOneConnection(): void
    {
        $pool = $this->equip(new ConnectionPool(['maxSize' => 2]));
        $pool->init();
        self::assertCounts(1, 1, $pool);

        $held = self::borrow($pool, 2);
        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'No connection exists');
        self::releaseAll($held);

        self::assertCounts(1, 1, $pool);
        self::assertSame([[], ['disconnect']], array_column($held, 'calls'));
    }

    public function testABorrowStampsTheConnectionAndDoesNotConnectIt(): void
    {
        $pool = $this->pool();
        $connection = $pool->createConnection()->backdate(lastUse: 30);
        $before = time();

        $pool->getConnection();

        self::assertSame([ConnectionState::ACTIVE, 1], [$connection->getState(), $connection->getCurrentUses()]);
        self::assertGreaterThanOrEqual($before, $connection->getLastTime());
        self::assertSame([], $connection->calls);
    }

    public function testLastTimeIsNeverBehindTimeWhenTheSecondTurns(): void
    {
        $pool = $this->pool();
        $lags = 0;
        for ($end = time() + 1, $now = 0; $now < $end;) {
            $now = time();
            $connection = $pool->getConnection();
            $lags += (int) ($connection->getLastTime() < $now);
            $connection->release();
        }

        self::assertSame(0, $lags);
    }

    public function testInitFillsTheGapToMaxSizeOnce(): void
    {
        $pool = $this->pool(['maxSize' => 4, 'minSize' => 1]);
        $held = $pool->getConnection();

        $pool->init();
        self::assertCounts(3, 4, $pool);

        $pool->close();
        $pool->init();
        self::assertCounts(0, 1, $pool);
    }

    public function testInitCanBeTriedAgainAfterABuildFails(): void
    {
        $builds = 0;
        $pool = $this->pool(['maxSize' => 3], builder: static function () use (&$builds) {
            return ++$builds === 2 ? throw new DomainException() : new FakeConnection();
        });

        self::assertThrows(DomainException::class, $pool->init(...));
        $pool->init();

        self::assertCounts(3, 3, $pool);
    }

    public function testAHugeMaxSizeCostsNothingUntilInitRefusesIt(): void
    {
        $pool = $this->pool(['maxSize' => PHP_INT_MAX]);
        $pool->getConnection()->release();

        self::assertThrows(ConnectionPoolException::class, $pool->init(...), '100000');
        self::assertCounts(1, 1, $pool);
    }

    public function testAnExplicitCreateMayPassMaxSize(): void
    {
        $pool = $this->pool();
        $held = $pool->getConnection();

        $pool->createConnection();

        self::assertCounts(1, 2, $pool);
    }

    public function testAFailedBuildReachesTheCallerAndCostsNoSlot(): void
    {
        $error = new DomainException();
        $pool = new ConnectionPool();
        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'setConnectionBuilder');

        $pool->setConnectionBuilder(static fn () => throw $error);
        self::assertSame($error, self::assertThrows(DomainException::class, $pool->getConnection(...)));

        $pool->setConnectionBuilder(static fn () => new stdClass());
        self::assertThrows(TypeError::class, $pool->getConnection(...), 'stdClass returned');

        self::assertCounts(0, 0, $pool);
        self::assertSame(3, $pool->stats()->createFailures);
    }

    public function testABuilderThatRepeatsItselfCannotShareAConnection(): void
    {
        $only = new FakeConnection();
        $pool = $this->pool(['maxSize' => 2], builder: static fn () => $only);
        $pool->getConnection();

        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'already in a pool');
        self::assertCounts(0, 1, $pool);
    }

    public function testTheBuilderGetsNoArgumentsAndMayBeAnyCallable(): void
    {
        $factory = new class {
            public array $calls = [];

            public function __call(string $name, array $arguments): FakeConnection
            {
                $this->calls[] = [$name, $arguments];

                return new FakeConnection();
            }
        };

        $this->pool(builder: [$factory, 'open'])->init();

        self::assertSame([['open', []]], $factory->calls);
    }

    public function testALoggerCanBorrowThePoolsOnlyConnection(): void
    {
        $pool = $this->pool();
        $this->log->listener = static fn () => $pool->getConnection()->release();

        $connection = $pool->getConnection();

        self::assertSame(2, $connection->getCurrentUses());
        self::assertSame(["Connection created: {$connection->getId()}"], $this->log->messages['info']);
        $this->log->listener = null;
    }

    public function testACustomStacksWaitersAreBelievedAndItGetsWholeSeconds(): void
    {
        $pool = $this->pool(['maxWait' => 2, 'waitTimeout' => 0.2], $stack = new ArrayStack());
        $held = $pool->getConnection();

        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'The array is empty');
        self::assertSame([null, 1], $stack->timeouts);

        $stack->waiting = 2;
        $full = 'Waiting Consumer is full. max_wait=2 count=0';
        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), $full);
    }

    public function testAConnectionThatACustomStackLosesStaysCounted(): void
    {
        $pool = $this->pool(['maxSize' => 2], $stack = new ArrayStack());
        $pool->init();

        array_pop($stack->idle);

        self::assertCounts(1, 2, $pool);
    }

    public function testIdsCountFromOneForEachPoolClass(): void
    {
        $make = fn () => $this->equip(new class (['maxSize' => 2], new PhpStack()) extends ConnectionPool {
        });
        $other = $this->equip(new class extends ConnectionPool {
        });

        $made = [$make()->createConnection(), $other->createConnection(), $make()->createConnection()];

        self::assertSame([1, 1, 2], array_map(static fn ($connection) => $connection->getId(), $made));
    }
}
