<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Outage;

use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\WaitTimeoutException;

/** A call that hangs ends only when the test thaws it, so a caller that returns has not waited for it. */
final class DriverTimeoutTest extends OutageTestCase
{
    public static function builds(): array
    {
        return self::onEachRuntime('build', 'connect', 'onConnect');
    }

    public static function calls(): array
    {
        return self::onEachRuntime('build', 'connect', 'ping', 'reset', 'disconnect');
    }

    /** @dataProvider builds */
    #[DataProvider('builds')]
    public function testABuildThatHangsFailsItsCallerKeepsItsSlotAndJoinsLate(string $loop, string $call): void
    {
        $pool = $this->bounded($loop, ['onConnect' => fn () => $this->database->answer('onConnect')]);
        $this->inLoop(function () use ($pool, $call) {
            $this->database->hang($call);
            self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...), 'driver');
            self::assertStats(['total' => 1, 'busy' => 1, 'createFailures' => 1], $pool);

            $this->queue($pool, 'next');
            self::assertSame([], $this->events);
            $this->thaw($pool);
            $this->until(fn () => $this->events === ['next']);
        });

        self::assertSame(1, $this->database->count('build'));
        self::assertStats(['idle' => 1, 'createFailures' => 1], $pool);
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testALateConnectOfAnOlderConnectionIsDropped(string $loop): void
    {
        $pool = $this->bounded($loop, ['autoConnect' => false]);
        $this->inLoop(function () use ($pool) {
            $pool->init();
            $this->database->hang('connect');

            self::assertThrows(WaitTimeoutException::class, static fn () => $pool->withConnection(self::fail(...)));
            self::assertSame(0, $this->database->count('disconnect'));
            $this->thaw($pool);
        });

        self::assertStats(['total' => 0, 'createFailures' => 1, 'dropped' => ['connect_failed' => 1]], $pool);
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testABorrowerMovesOnFromAPingThatHangs(string $loop): void
    {
        $pool = $this->bounded($loop, ['maxSize' => 2, 'heartbeat' => 'lazy']);
        $this->inLoop(function () use ($pool) {
            ($first = $pool->getConnection())->release();
            $this->database->hang('ping');

            self::assertNotSame($first, $second = $pool->getConnection());
            self::assertStats(['borrowed' => 1, 'busy' => 1], $pool);
            self::assertSame(0, $first->count('disconnect'));

            $this->thaw($pool);
            self::assertSame(1, $first->count('disconnect'));
            self::assertStats(['total' => 1, 'createFailures' => 0, 'dropped' => ['ping_failed' => 1]], $pool);
            $second->release();
        });
    }

    /** @dataProvider calls */
    #[DataProvider('calls')]
    public function testALateFailureIsLoggedAndThrownAtNobody(string $loop, string $call): void
    {
        $pool = $this->bounded($loop, ['heartbeat' => 'intervals']);
        $this->inLoop(function () use ($pool, $call) {
            $this->leaveHanging($call, $pool);
            self::assertStats(['total' => 1, 'busy' => 1], $pool);

            $this->database->fail($call);
            $this->thaw($pool);
        });

        self::assertSame(1, $this->logged(FakeDatabase::ERROR));
        self::assertStats(['total' => 0, 'createFailures' => (int) in_array($call, ['build', 'connect'])], $pool);
    }

    /** @dataProvider calls */
    #[DataProvider('calls')]
    public function testShutdownDoesNotOutwaitItsArgumentAndALateConnectionIsClosed(string $loop, string $call): void
    {
        $pool = $this->bounded($loop, ['heartbeat' => 'intervals']);
        $this->inLoop(function () use ($pool, $call) {
            $this->leaveHanging($call, $pool);

            self::assertSame([0, 1], [$pool->shutdown(self::SHORT), $this->database->stuck]);
            $this->thaw($pool);
        });

        self::assertSame([0, 1], [$pool->totalCount(), $this->database->count('disconnect')]);
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testShutdownsArgumentBoundsItsOwnDisconnects(string $loop): void
    {
        $pool = $this->bounded($loop, ['maxSize' => 3, 'driverTimeout' => self::LONG]);
        $this->inLoop(function () use ($pool) {
            $pool->init();
            $this->database->hang('disconnect');
            $before = $this->runtime->now();

            $pool->shutdown(self::SHORT);

            self::assertLessThan(self::LONG, $this->runtime->now() - $before);
            $this->until(fn () => $this->database->stuck === 3);
            $this->thaw($pool);
        });

        self::assertStats(['total' => 0, 'dropped' => ['shutdown' => 3]], $pool);
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testAResetThatEndsLateStillDropsItsConnection(string $loop): void
    {
        $pool = $this->bounded($loop);
        $this->inLoop(function () use ($pool) {
            $this->leaveHanging('reset', $pool);
            $this->thaw($pool);
        });

        self::assertStats(['total' => 0, 'dropped' => ['reset_failed' => 1]], $pool);
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testWaitTimeoutBoundsAWholeBorrowAndBlamesNoDriver(string $loop): void
    {
        $options = ['driverTimeout' => self::LONG, 'waitTimeout' => self::SHORT, 'heartbeat' => 'lazy'];
        $pool = $this->bounded($loop, $options);
        $this->inLoop(function () use ($pool) {
            foreach (['connect', 'ping'] as $call) {
                $this->database->hang($call);
                self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...));
                $this->thaw($pool);
            }
        });

        self::assertStats(['idle' => 1, 'created' => 1, 'createFailures' => 0, 'timeouts' => 2], $pool);
        self::assertSame(['idle' => 0, 'borrowed' => 0, 'busy' => 1, 'holders' => []], $this->log->contexts[0]);
    }

    /** The manual loop's clock moves only by the time that the pool asks it to wait. */
    public function testAConnectAfterAWaitGetsOnlyWhatIsLeftOfWaitTimeout(): void
    {
        $pool = $this->bounded('Fibers', ['driverTimeout' => self::LONG, 'waitTimeout' => 0.2, 'autoConnect' => false]);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->database->hang('connect');
            $this->attempt('waiter', static fn () => $pool->withConnection(self::fail(...)));
            $this->until(fn () => $this->stack->waitingCount() === 1);
            usleep(200_000);
            $held->release();

            $this->until(fn () => $this->events !== []);
            self::assertLessThan(0.1, $this->runtime->scheduler->now);
        });

        self::assertSame(['waiter' => WaitTimeoutException::class], $this->events);
    }

    /** @dataProvider calls */
    #[DataProvider('calls')]
    public function testADestructorThatThrowsAfterALateCallEndsNoLoop(string $loop, string $call): void
    {
        $pool = $this->bounded($loop, ['heartbeat' => 'intervals']);
        $pool->setConnectionBuilder(function () {
            $connection = $this->database->build();
            $connection->before['nothing'] = new class {
                public function __destruct()
                {
                    throw new DomainException('from a destructor');
                }
            };

            return $connection;
        });

        $errorLog = self::errorLogOf(fn () => $this->inLoop(function () use ($pool, $call) {
            $this->leaveHanging($call, $pool);
            $pool->shutdown(self::SHORT);
            $this->thaw($pool);
        }));

        self::assertSame(1, $this->logged('from a destructor') + substr_count($errorLog, 'from a destructor'));
        self::assertSame(0, $pool->totalCount());
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testACancelledCallerLeavesItsBuildRunning(string $loop): void
    {
        $pool = $this->bounded($loop, ['driverTimeout' => self::LONG, 'breakerThreshold' => 1]);
        $this->inLoop(function () use ($pool) {
            $this->database->hang('connect');
            $task = $this->spawn(fn () => $this->events[] = self::tryBorrow($pool)->getMessage());
            $this->until(fn () => $this->database->stuck === 1);

            $this->runtime->cancel($task);
            $this->until(fn () => $this->events !== []);
            self::assertStringContainsString('cancelled', $this->events[0]);
            $this->thaw($pool);
        });

        self::assertStats(['idle' => 1, 'createFailures' => 0, 'breakerOpen' => false], $pool);
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testAFailureInTimeIsTheCallersOwn(string $loop): void
    {
        $pool = $this->bounded($loop, ['driverTimeout' => self::LONG]);
        $this->inLoop(function () use ($pool) {
            $this->database->fail('connect', $error = new DomainException());

            self::assertSame($error, self::tryBorrow($pool));
            self::assertStats(['total' => 0, 'createFailures' => 1], $pool);
        });
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testBuildsThatHangOpenTheBreaker(string $loop): void
    {
        $pool = $this->bounded($loop, ['maxSize' => 50, 'breakerThreshold' => 2]);
        $this->inLoop(function () use ($pool) {
            $this->database->hang('connect');

            self::assertInstanceOf(WaitTimeoutException::class, $this->refusalOf($pool)->getPrevious());

            $this->thaw($pool);
            self::assertStats(['idle' => $this->database->count('connect'), 'breakerOpen' => false], $pool);
        });
    }

    public function testWhereTheStackCannotWaitASlowCallRunsToItsEnd(): void
    {
        $pool = $this->connecting(['driverTimeout' => 0.001, 'onConnect' => static fn () => usleep(3_000)]);

        self::assertTrue($pool->getConnection()->isConnected());
        self::assertSame(0, $pool->stats()->createFailures);
    }

    private static function onEachRuntime(string ...$calls): array
    {
        $cases = [];
        foreach (self::runtimes() as [$loop]) {
            foreach ($calls as $call) {
                $cases["$loop, $call"] = [$loop, $call];
            }
        }

        return $cases;
    }

    private function bounded(string $loop, array $options = []): ConnectionPool
    {
        $this->on($loop);

        return $this->connecting($options + ['driverTimeout' => self::SHORT]);
    }

    private function leaveHanging(string $call, ConnectionPool $pool): void
    {
        $this->database->hang($call);
        match ($call) {
            'build', 'connect' => self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...)),
            'ping' => [$pool->init(), $pool->maintain()],
            'reset' => $pool->getConnection()->release(),
            'disconnect' => $pool->dropConnection($pool->getConnection()),
        };
        self::assertSame(1, $this->database->stuck);
    }
}
