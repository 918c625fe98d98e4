<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use Closure;
use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Lease;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\TestCase;

/** A server that refuses new sessions still has the ones that are open. */
final class FallBackTest extends TestCase
{
    private static function refuse(): never
    {
        throw new DomainException('too many sessions');
    }

    /** A pool below its minSize, with these connections idle, whose every build fails. */
    private function starved(string $class, object $stack, array $idle, array $options = []): ConnectionPool
    {
        $pool = $this->equip(new $class($options + ['maxSize' => 5, 'minSize' => 5], $stack));
        foreach ($idle as $connection) {
            $pool->setConnectionBuilder(static fn () => $connection);
            $pool->createConnection();
        }
        $pool->setConnectionBuilder(self::refuse(...));

        return $pool;
    }

    private static function connected(): FakeConnection
    {
        ($connection = new FakeConnection())->connect();

        return $connection;
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testTheBorrowerGetsTheOneThatIsHealthyAndConnected(Closure $stack): void
    {
        foreach ([ConnectionPool::class, HookedPool::class] as $class) {
            $idle = [new FakeConnection(), $dead = self::connected(), $sound = self::connected(), new FakeConnection()];
            $dead->healthy = false;
            $pool = $this->starved($class, $stack(), $idle, ['heartbeat' => 'lazy']);
            $this->log->messages['warning'] = [];

            self::assertSame($sound, $pool->getConnection(), $class);
            self::assertSame(['Error while creating a connection: too many sessions'], $this->log->messages['warning']);
            self::assertThrows(DomainException::class, $pool->getConnection(...));
            self::assertSame(2, $pool->stats()->createFailures);
            self::assertCounts(2, 3, $pool);
            $sound->release();
        }
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testAFailedConnectFallsBackToo(Closure $stack): void
    {
        foreach ([false, true] as $autoConnect) {
            $sound = self::connected();
            $pool = $this->starved(ConnectionPool::class, $stack(), [$sound], compact('autoConnect'));
            $pool->setConnectionBuilder(static function () {
                $connection = new FakeConnection();
                $connection->before['connect'] = self::refuse(...);

                return $connection;
            });

            self::assertSame($sound, $pool->withConnection(static fn ($connection) => $connection));
            self::assertSame($sound, Lease::tryFrom($pool)->connection());
            self::assertSame([2, ['connect_failed' => 2]], [$pool->stats()->createFailures, $pool->stats()->dropped]);
        }
    }
}
