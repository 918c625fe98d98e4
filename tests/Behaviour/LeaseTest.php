<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use ArrayObject;
use Closure;
use DomainException;
use Error;
use Generator;
use LogicException;
use PHPUnit\Framework\Attributes\DataProvider;
use ValueError;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Lease;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\ResettableConnection;
use WindwalkerPool\Tests\Support\ScratchConnection;
use WindwalkerPool\Tests\Support\TestCase;

final class LeaseTest extends TestCase
{
    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testItLendsAConnectedConnectionUntilItIsReleased(Closure $stack): void
    {
        $pool = $this->pool([], $stack());

        [$lease, $line] = [Lease::from($pool), __LINE__];
        $connection = $lease->connection();

        self::assertSame(['connect'], $connection->calls);
        self::assertSame([__FILE__ . ":$line"], $pool->stats()->holders[0]['borrowedAt']);
        $lease->release();
        self::assertCounts(1, 1, $pool);
        self::assertThrows(ConnectionPoolException::class, $lease->connection(...), 'has ended');
    }

    public function testItEndsOnlyOnce(): void
    {
        foreach (['release' => 0, 'drop' => 1] as $end => $disconnects) {
            $pool = $this->pool();
            $first = ($lease = Lease::from($pool))->connection();
            $lease->$end();
            $next = Lease::from($pool);

            $lease->release();
            $lease->drop();
            unset($lease);

            self::assertSame([$disconnects, 1], [$first->count('disconnect'), $pool->stats()->borrowed], $end);
            self::assertSame(ConnectionState::ACTIVE, $next->connection()->getState());
        }
    }

    public function testALoanThatEndsBehindItsBackEndsItToo(): void
    {
        $pool = $this->pool();
        $lease = Lease::from($pool);
        $lease->connection()->release();
        $again = $pool->getConnection();

        self::assertThrows(ConnectionPoolException::class, $lease->connection(...), 'has ended');
        $lease->drop();
        self::assertSame([ConnectionState::ACTIVE, 0], [$again->getState(), $again->count('disconnect')]);
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testTryFromGivesNullWhereThePoolRefuses(Closure $stack): void
    {
        $pool = $this->pool([], $stack());
        $lease = Lease::tryFrom($pool);

        self::assertNull(Lease::tryFrom($pool));
        $lease->release();
        self::assertInstanceOf(Lease::class, Lease::tryFrom($pool));
        $pool->shutdown();
        self::assertNull(Lease::tryFrom($pool));
    }

    public function testTryFromThrowsWhatABuilderThrowsEvenIfThatIsAnotherPoolsRefusal(): void
    {
        $other = $this->pool();
        $other->shutdown();
        $pool = $this->pool(builder: $other->getConnection(...));

        self::assertThrows(ConnectionPoolException::class, static fn () => Lease::tryFrom($pool), 'shut down');
        self::assertCounts(0, 0, $pool);
    }

    public function testAFailedConnectLeavesNoLease(): void
    {
        $pool = $this->pool();
        $pool->createConnection()->before['connect'] = static fn () => throw new DomainException();

        self::assertThrows(DomainException::class, static fn () => Lease::from($pool));
        self::assertSame([0, ['connect_failed' => 1]], [$pool->totalCount(), $pool->stats()->dropped]);
    }

    public function testItCannotBeMadeOrCopiedByHand(): void
    {
        $lease = Lease::from($pool = $this->pool(['maxSize' => 2]));

        self::assertThrows(Error::class, static fn () => new Lease(), 'private');
        self::assertThrows(Error::class, static fn () => clone $lease, 'uncloneable');
        self::assertThrows(\Exception::class, static fn () => serialize($lease), 'not allowed');
        self::assertThrows(ValueError::class, static fn () => Lease::from($pool, NAN), 'timeout');
        self::assertThrows(\TypeError::class, static fn () => Lease::from($pool, []), 'type int|float|null, array');
    }

    public static function connections(): array
    {
        return ['subclass' => [ResettableConnection::class], 'from scratch' => [ScratchConnection::class]];
    }

    /** @dataProvider connections */
    #[DataProvider('connections')]
    public function testAGarbageCycleReleasesItAndIsNoLeak(string $class): void
    {
        foreach ([false, true] as $reclaimLeaks) {
            $pool = $this->pool(compact('reclaimLeaks'), builder: static fn () => new $class());
            $lease = Lease::from($pool);
            $scope = new ArrayObject([$lease->connection(), $lease]);
            $scope[] = $scope;
            $id = $lease->connection()->getId();

            unset($lease, $scope);
            gc_collect_cycles();

            self::assertCounts(1, 1, $pool);
            self::assertSame([$id, []], [Lease::from($pool)->connection()->getId(), $this->log->messages['warning']]);
        }
    }

    public function testACycleWithThePoolInItClosesTheConnectionOnce(): void
    {
        $disconnects = new ArrayObject();
        $scope = new ArrayObject([$pool = $this->pool(), $lease = Lease::from($pool)]);
        $scope[] = $scope;
        $lease->connection()->before['disconnect'] = static fn () => $disconnects[] = true;

        unset($scope, $pool, $lease);
        gc_collect_cycles();

        self::assertSame([1, []], [count($disconnects), $this->log->messages['warning']]);
    }

    public function testACycleThroughItsOwnConnectionIsCollected(): void
    {
        // The search for a way back gives up on a large connection.
        foreach ([[], array_map(static fn () => new ArrayObject(), range(1, 1000))] as $ballast) {
            $lease = Lease::from($pool = $this->pool());
            $lease->connection()->before = [$ballast, new ArrayObject([static fn () => $lease])];

            unset($lease);
            gc_collect_cycles();

            self::assertCounts(0, 0, $pool);
            self::assertSame([], $this->log->messages['warning']);
        }
    }

    public function testItKeepsItsPoolAlive(): void
    {
        $lease = Lease::from($this->pool(builder: static fn () => new ResettableConnection()));
        $connection = $lease->connection();

        $lease->release();

        self::assertSame(['connect', 'reset', 'disconnect'], $connection->calls);
    }

    public function testAGeneratorHoldsItUntilItEndsOrIsAbandoned(): void
    {
        $pool = $this->pool();
        $rows = static function () use ($pool): Generator {
            $lease = Lease::from($pool);
            yield from [1, 2];
        };
        $borrowed = static fn () => $pool->stats()->borrowed;

        $whole = $rows();
        self::assertSame([0, 1, 1], [$borrowed(), $whole->current(), $borrowed()]);
        self::assertSame([[1, 2], 0], [iterator_to_array($whole), $borrowed()]);
        $part = $rows();
        $part->current();
        unset($part);

        self::assertCounts(1, 1, $pool);
        self::assertSame([], $this->log->messages['warning']);
    }

    public function testAnExceptionThatUnwindsItIsUntouchedByAFailingReset(): void
    {
        $pool = $this->pool(['onReset' => static fn () => throw new LogicException('dirty')]);

        $error = self::assertThrows(DomainException::class, static function () use ($pool) {
            $lease = Lease::from($pool);
            throw new DomainException();
        });

        self::assertSame([null, ['reset_failed' => 1]], [$error->getPrevious(), $pool->stats()->dropped]);
    }

    public function testAnOverrideThatThrowsAtItsEndCostsNoSlot(): void
    {
        foreach (['release' => 'release', 'drop' => 'dropConnection'] as $end => $step) {
            $pool = $this->equip(new HookedPool([], new PhpStack()));
            $lease = Lease::from($pool);
            $pool->hook = static fn (string $called) => $called === $step && throw new DomainException();

            self::assertThrows(DomainException::class, $lease->$end(...));
            self::assertCounts(0, 0, $pool);
        }
    }

    public function testOneThatLastsUntilTheScriptEndsClosesItsConnectionQuietly(): void
    {
        self::assertPrints('end, closed', Process::code(<<<'PHP'
            class Scope { public static array $parts; }
            $pool = new ConnectionPool();
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            Scope::$parts = [$pool, $lease = Windwalker\Pool\Lease::from($pool)];
            $lease->connection()->leakWarning = true;
            $lease->connection()->before['disconnect'] = fn () => print ', closed';
            echo 'end';
            PHP));
    }
}
