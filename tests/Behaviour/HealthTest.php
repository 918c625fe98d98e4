<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\Enum\Heartbeat;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\TestCase;

final class HealthTest extends TestCase
{
    public static function faults(): array
    {
        return [
            [ConnectionState::ABANDONED, 1000, 1000, 'is abandoned'],
            [ConnectionState::INACTIVE, 1000, 1000, 'reach max idle timeout'],
            [ConnectionState::INACTIVE, 0, 1000, 'reach max lifetime'],
            [ConnectionState::INACTIVE, 0, 0, 'lazy heartbeat ping failed'],
        ];
    }

    /** @dataProvider faults */
    #[DataProvider('faults')]
    public function testTheFirstFaultIsTheOneLogged(ConnectionState $state, int $idle, int $age, string $why): void
    {
        $pool = $this->pool(['maxLifetime' => 100, 'heartbeat' => Heartbeat::LAZY]);
        $bad = $pool->createConnection()->backdate($idle, $age);
        $bad->setState($state);
        $bad->healthy = false;

        $good = $pool->getConnection();

        self::assertNotSame($bad, $good);
        self::assertSame("Connection $why and disconnected: {$bad->getId()}", $this->log->messages['info'][1]);
        self::assertSame([1, []], [$bad->count('disconnect'), $good->calls]);
        self::assertCounts(0, 1, $pool);
    }

    public function testLimitsOfZeroOrLessAreOff(): void
    {
        foreach ([0, -1] as $off) {
            $pool = $this->pool(['idleTimeout' => $off, 'maxLifetime' => $off, 'maxUses' => $off]);
            $ancient = $pool->createConnection()->backdate(10 ** 9, 10 ** 9);
            $pool->getConnection()->release();

            self::assertSame($ancient, $pool->getConnection());
        }
    }

    public function testIdleTimeCountsFromTheBorrow(): void
    {
        $pool = $this->pool(['idleTimeout' => 10]);
        $slow = $pool->getConnection()->backdate(lastUse: 20);
        $slow->release();

        self::assertNotSame($slow, $pool->getConnection());
    }

    public function testSkippingTheParentConstructorMakesAConnectionAncient(): void
    {
        $pool = $this->pool(['maxLifetime' => 100], builder: static fn () => new class extends FakeConnection {
            public function __construct()
            {
            }
        });
        $ancient = $pool->createConnection();

        self::assertNotSame($ancient, $pool->getConnection());
        self::assertSame(0, $ancient->getCreatedTime());
    }

    public function testAPingThatThrowsReachesTheCallerAndDrops(): void
    {
        $pool = $this->pool(['heartbeat' => 'lazy']);
        $connection = $pool->createConnection();
        $connection->before['ping'] = static fn () => throw new DomainException();

        self::assertThrows(DomainException::class, $pool->getConnection(...));

        self::assertSame(['ping', 'disconnect'], $connection->calls);
        self::assertCounts(0, 0, $pool);
    }

    public function testAConnectionThatIsDroppedDuringItsPingIsNotLent(): void
    {
        $pool = $this->pool(['heartbeat' => 'lazy']);
        $connection = $pool->createConnection();
        $connection->before['ping'] = $pool->dropConnection(...);

        self::assertNotSame($connection, $held = $pool->getConnection());
        self::assertSame(['ping', 'disconnect'], $connection->calls);
    }

    public function testPingAfterSkipsThePingOnlyForARecentReturn(): void
    {
        $pool = $this->pool(['heartbeat' => 'lazy', 'pingAfter' => 3600]);
        ($connection = $pool->getConnection())->release();
        $pool->getConnection()->release();
        self::assertSame(0, $connection->count('ping'));

        $pool->options->pingAfter = 0.01;
        usleep(50_000);
        $pool->getConnection()->release();
        self::assertSame(1, $connection->count('ping'));
    }

    public function testJitterShortensEachLifetimeByAnAmountOfItsOwn(): void
    {
        $pool = $this->pool(['maxSize' => 400, 'minSize' => 0, 'maxLifetime' => 100_000, 'lifetimeJitter' => 0.5]);
        self::releaseAll($all = self::borrow($pool, 400));
        $survivorsAfter = static function (int $seconds) use ($pool, $all): int {
            array_map(static fn ($connection) => $connection->backdate(creation: $seconds), $all);
            $pool->maintain();

            return count($pool);
        };

        self::assertSame(400, $survivorsAfter(49_000));
        self::assertEqualsWithDelta(200, $half = $survivorsAfter(26_000), 70);
        self::assertEqualsWithDelta($half, $survivorsAfter(0), 2, 'The amount is drawn only once');
        self::assertSame(0, $survivorsAfter(26_000));
    }
}
