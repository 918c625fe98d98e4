<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Outage;

use Amp\CancelledException;
use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Lease;
use Windwalker\Pool\Stack\SingleStack;

/** autoConnect, onConnect, and what counts as a failed build. */
final class ConnectTest extends OutageTestCase
{
    public static function waysToBuild(): array
    {
        return [
            'getConnection()' => [static fn (ConnectionPool $pool) => $pool->getConnection()->release()],
            'withConnection()' => [static fn (ConnectionPool $pool) => $pool->withConnection(static fn () => null)],
            'Lease' => [static fn (ConnectionPool $pool) => Lease::from($pool)->release()],
            'init()' => [static fn (ConnectionPool $pool) => $pool->init()],
            'maintain()' => [static fn (ConnectionPool $pool) => $pool->maintain()],
        ];
    }

    public static function stepsOfABuild(): array
    {
        return [
            'the builder' => ['build', []],
            'connect()' => ['connect', ['connect_failed' => 1]],
            'onConnect' => ['onConnect', ['connect_failed' => 1]],
        ];
    }

    /** @dataProvider waysToBuild */
    #[DataProvider('waysToBuild')]
    public function testEveryBuildConnectsAndThenCallsOnConnect(callable $build): void
    {
        $seen = [];
        $onConnect = static function ($connection) use (&$seen): void {
            $seen[] = $connection->isConnected();
        };
        $pool = $this->connecting(['minSize' => 1, 'onConnect' => $onConnect]);

        $build($pool);
        self::assertSame([1, [true]], [$this->database->count('connect'), $seen]);

        $pool->getConnection()->release();
        self::assertSame([1, [true]], [$this->database->count('connect'), $seen]);
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testAnIdleConnectionThatIsNotConnectedIsConnectedBeforeItIsLent(callable $stack): void
    {
        $pool = $this->connecting(['onConnect' => fn () => $this->database->answer('onConnect')], $stack());
        ($first = $pool->getConnection())->disconnect();
        $first->release();

        self::assertSame($first, $pool->getConnection());
        self::assertTrue($first->isConnected());
        self::assertSame(2, $this->database->count('onConnect'));
    }

    public function testWithoutAutoConnectOnlyWithConnectionConnects(): void
    {
        $pool = $this->connecting(['autoConnect' => false, 'onConnect' => fn () => $this->database->answer('set-up')]);
        $pool->init();
        $pool->getConnection()->release();
        self::assertSame([0, 0], [$this->database->count('connect'), $this->database->count('set-up')]);

        $pool->withConnection(static fn () => null);
        self::assertSame([1, 1], [$this->database->count('connect'), $this->database->count('set-up')]);
    }

    public function testAConnectionThatTheBuilderConnectedIsLeftAsItIs(): void
    {
        $pool = $this->connecting(['onConnect' => fn () => $this->database->answer('onConnect')]);
        $pool->setConnectionBuilder(function () {
            ($connection = $this->database->build())->connect();

            return $connection;
        });

        self::assertSame(['connect'], $pool->getConnection()->calls);
        self::assertSame(0, $this->database->count('onConnect'));
    }

    public function testAnArrayMayGiveAnyCallable(): void
    {
        $this->connecting(['on_connect' => [self::class, 'mark']])->withConnection(
            static fn ($connection) => self::assertSame(['connect', 'marked'], $connection->calls),
        );
    }

    public static function mark(object $connection): void
    {
        $connection->calls[] = 'marked';
    }

    /** @dataProvider stepsOfABuild */
    #[DataProvider('stepsOfABuild')]
    public function testAFailedBuildIsCountedAndFreesItsSlot(string $step, array $dropped): void
    {
        foreach ([[true, null], [false, null], [true, new SingleStack()]] as [$autoConnect, $stack]) {
            $onConnect = fn () => $this->database->answer('onConnect');
            $pool = $this->connecting(compact('autoConnect', 'onConnect'), $stack);
            $use = static fn () => $pool->withConnection(static fn ($connection) => $connection->isConnected());
            $this->database->fail($step);

            self::assertThrows(DomainException::class, $use, FakeDatabase::ERROR);
            self::assertStats(['total' => 0, 'createFailures' => 1, 'dropped' => $dropped], $pool);

            $this->database->mend();
            self::assertTrue($use());
        }
    }

    public function testAConnectionWhoseOnConnectFailsIsDisconnected(): void
    {
        $pool = $this->connecting(['onConnect' => static fn () => throw new DomainException()]);

        self::assertThrows(DomainException::class, $pool->getConnection(...));
        self::assertSame(1, $this->database->count('disconnect'));
    }

    public function testABorrowersOwnConnectIsNoBuild(): void
    {
        $pool = $this->connecting(['autoConnect' => false, 'breakerThreshold' => 1]);
        $this->database->fail('connect');

        self::assertThrows(DomainException::class, ($held = $pool->getConnection())->connect(...));
        self::assertStats(['borrowed' => 1, 'createFailures' => 0, 'breakerOpen' => false], $pool);
        $held->release();
    }

    /** @dataProvider stepsOfABuild */
    #[DataProvider('stepsOfABuild')]
    public function testACancellationIsNoFailedBuild(string $step): void
    {
        $onConnect = fn () => $this->database->answer('onConnect');
        $pool = $this->connecting(['breakerThreshold' => 1, 'outageGrace' => self::LONG, 'onConnect' => $onConnect]);
        $this->database->fail($step, new CancelledException());

        self::assertThrows(CancelledException::class, $pool->getConnection(...));
        self::assertStats(['total' => 0, 'createFailures' => 0, 'breakerOpen' => false], $pool);
    }

    public function testABorrowerWhoseBuildFailsTakesAnIdleConnection(): void
    {
        $pool = $this->connecting(['maxSize' => 3, 'minSize' => 3]);
        ($idle = $pool->getConnection())->release();
        $this->database->fail('connect');

        self::assertSame($idle, $pool->getConnection());
        self::assertStats(['total' => 1, 'createFailures' => 1], $pool);
        self::assertSame(1, $this->logged(FakeDatabase::ERROR));
    }
}
