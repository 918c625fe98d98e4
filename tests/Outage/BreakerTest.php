<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Outage;

use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use stdClass;
use WeakReference;
use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Exception\PoolUnavailableException;
use Windwalker\Pool\Lease;
use Windwalker\Pool\Stack\SingleStack;

final class BreakerTest extends OutageTestCase
{
    public static function everyStack(): array
    {
        return self::stacks() + ['SingleStack' => [static fn () => new SingleStack()]];
    }

    public function testItIsOffByDefault(): void
    {
        $pool = $this->connecting();
        $this->database->fail('connect');

        foreach (range(1, 20) as $_) {
            self::assertThrows(DomainException::class, $pool->getConnection(...));
        }
        self::assertStats(['createFailures' => 20, 'breakerOpen' => false], $pool);
    }

    public function testOnlyFailuresInARowOpenIt(): void
    {
        $pool = $this->connecting(['breakerThreshold' => 3]);
        $states = [];
        foreach ([false, false, true, false, false, false] as $works) {
            $works ? $this->database->mend() : $this->database->fail('connect');
            $outcome = self::tryBorrow($pool);
            $works && $pool->dropConnection($outcome);
            $states[] = $pool->stats()->breakerOpen;
        }

        self::assertSame([false, false, false, false, false, true], $states);
    }

    /** @dataProvider everyStack */
    #[DataProvider('everyStack')]
    public function testItRefusesUntilAProbeWorksAndLogsEachChangeOnce(callable $stack): void
    {
        $pool = $this->connecting(['breakerThreshold' => 2], $stack());
        $this->database->fail('connect');
        $this->refusalOf($pool);
        $failures = $this->database->count('connect');
        self::assertStats(['createFailures' => $failures, 'rejected' => 1, 'waits' => 0, 'breakerOpen' => true], $pool);

        $this->database->mend();
        $this->until(static fn () => self::tryBorrow($pool) instanceof ConnectionInterface);

        self::assertSame($failures + 1, $this->database->count('connect'));
        self::assertFalse($pool->stats()->breakerOpen);
        self::assertSame([1, 1], [$this->logged('breaker opened'), $this->logged('breaker closed')]);
    }

    public function testItsRefusalSaysWhenToRetryAndKeepsTheDriversWordsApart(): void
    {
        $pool = $this->connecting(['breakerThreshold' => 1]);
        $this->database->fail('connect', $failure = new DomainException(FakeDatabase::ERROR));

        $refusal = $this->refusalOf($pool);

        self::assertInstanceOf(ConnectionPoolException::class, $refusal);
        self::assertSame($failure, $refusal->getPrevious());
        self::assertStringNotContainsString('hunter2', $refusal->getMessage());
        self::assertTrue($refusal->retryAfter >= 0 && $refusal->retryAfter <= 1, "$refusal->retryAfter");
    }

    public function testACallerThatHeedsRetryAfterMakesTheProbe(): void
    {
        $pool = $this->connecting(['breakerThreshold' => 1]);
        $this->database->fail('connect');
        $refusal = $this->refusalOf($pool);
        $this->database->mend();

        usleep((int) ceil($refusal->retryAfter * 1e6));

        self::assertTrue($pool->getConnection()->isConnected());
    }

    public function testProbesComeNoSoonerThanTheirDoublingIntervals(): void
    {
        $pool = $this->connecting(['breakerThreshold' => 1]);
        $times = [];
        $pool->setConnectionBuilder(static function () use (&$times): never {
            $times[] = hrtime(true) / 1e9;
            throw new DomainException();
        });

        $this->until(static function () use ($pool, &$times): bool {
            return self::tryBorrow($pool) && count($times) === 4;
        });

        // Jitter takes off up to a quarter.
        foreach ([0.05, 0.075, 0.15] as $index => $least) {
            self::assertGreaterThanOrEqual($least, $times[$index + 1] - $times[$index]);
        }
        self::assertSame(1, $this->logged('breaker opened'));
    }

    public function testABuilderThatWorksDoesNotHideAConnectThatFails(): void
    {
        $pool = $this->connecting(['autoConnect' => false, 'breakerThreshold' => 3]);
        $this->database->fail('connect');

        foreach (range(1, 3) as $_) {
            self::assertThrows(DomainException::class, static fn () => $pool->withConnection(static fn () => null));
        }
        self::assertTrue($pool->stats()->breakerOpen);
    }

    public function testIdleConnectionsAreStillLent(): void
    {
        $pool = $this->connecting(['maxSize' => 2, 'breakerThreshold' => 1]);
        $held = $pool->getConnection();
        $this->database->fail('connect');
        self::tryBorrow($pool);
        $held->release();

        self::assertSame($held, Lease::tryFrom($pool)->connection());
        self::assertTrue($pool->stats()->breakerOpen);
    }

    public function testMaintainProbesWithoutThrowingAndInitDoesNotProbe(): void
    {
        $pool = $this->connecting(['breakerThreshold' => 1]);
        $this->database->fail('connect');
        self::tryBorrow($pool);
        usleep(52_000);

        $pool->init();
        self::assertSame(1, $this->database->count('connect'));
        $pool->maintain();
        self::assertSame([2, 1], [$this->database->count('connect'), $this->logged(FakeDatabase::ERROR)]);

        $this->database->mend();
        $this->until(static fn () => [$pool->maintain()] && !$pool->stats()->breakerOpen);
        self::assertStats(['idle' => 1, 'createFailures' => 2], $pool);
    }

    public function testRetireAllClosesIt(): void
    {
        $pool = $this->connecting(['breakerThreshold' => 2]);
        $this->database->fail('connect');
        $this->refusalOf($pool);

        $pool->retireAll();

        self::assertThrows(DomainException::class, $pool->getConnection(...));
        self::assertFalse($pool->stats()->breakerOpen);
        self::assertSame(1, $this->logged('breaker closed'));
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testThereIsOneProbeAtATime(string $loop): void
    {
        $this->on($loop);
        $pool = $this->connecting(['maxSize' => 5, 'breakerThreshold' => 1, 'maxWait' => 1]);
        $this->inLoop(function () use ($pool) {
            $this->database->fail('connect');
            self::tryBorrow($pool);
            $this->database->hang('connect');
            usleep(52_000);
            $this->spawn($pool->maintain(...));
            $this->until(fn () => $this->database->stuck === 1);

            $this->spawn($pool->maintain(...));
            $this->pause();
            self::assertThrows(PoolUnavailableException::class, $pool->getConnection(...));
            self::assertSame(2, $this->database->count('connect'));

            $this->database->mend();
            $this->thaw($pool);
            self::assertStats(['idle' => 1, 'breakerOpen' => false], $pool);
        });
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testAProbeThatHangsHoldsUpTheNextOnlyForDriverTimeout(string $loop): void
    {
        $this->on($loop);
        $pool = $this->connecting(['maxSize' => 2, 'breakerThreshold' => 1, 'driverTimeout' => self::SHORT]);
        $this->inLoop(function () use ($pool) {
            $this->database->fail('connect');
            self::tryBorrow($pool);
            $this->database->mend();
            $this->database->hang('connect', 1);

            $this->until(static fn () => self::tryBorrow($pool) instanceof ConnectionInterface);

            self::assertSame([1, 3], [$this->database->stuck, $this->database->count('connect')]);
            self::assertStats(['busy' => 1, 'createFailures' => 2, 'breakerOpen' => false], $pool);
        });
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testACallerWaitsForABorrowedConnectionAndIsRefusedOnceThatHasGone(string $loop): void
    {
        $this->on($loop);
        $pool = $this->connecting(['maxSize' => 2, 'breakerThreshold' => 1]);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->database->fail('connect');
            self::tryBorrow($pool);
            $outcomes = [];
            $borrow = function () use ($pool, &$outcomes): void {
                // A waiter may be woken to make the probe.
                while (($outcome = self::tryBorrow($pool)) instanceof DomainException) {
                    $this->pause();
                }
                $outcomes[] = $outcome;
            };
            $answers = static function () use (&$outcomes): int {
                return count($outcomes);
            };
            array_map($this->spawn(...), [$borrow, $borrow]);
            $this->until(static fn () => $pool->stats()->waiting === 2);

            $held->release();
            $this->until(static fn () => $answers() === 1);
            self::assertSame($held, $outcomes[0]);

            $pool->dropConnection($held);
            $this->until(static fn () => $answers() === 2);
            self::assertInstanceOf(PoolUnavailableException::class, $outcomes[1]);
        });
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testACallerWhoseBuildFailsWaitsForAnotherTasksConnection(string $loop): void
    {
        $this->on($loop);
        $pool = $this->connecting(['maxSize' => 2, 'breakerThreshold' => 600]);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->database->fail('connect');
            self::assertInstanceOf(DomainException::class, self::tryBorrow($pool));
            $this->attempt('other', static fn () => $pool->getConnection()->release());
            $this->until(static fn () => $pool->stats()->createFailures > 1);
            $held->release();
            $this->until(fn () => $this->events);

            $lease = Lease::from($pool);
            $this->spawn(fn () => [$this->pause(), $lease->release()]);
            self::assertSame($held, Lease::from($pool, self::LONG)->connection());
        });

        self::assertSame(['other' => 'returned'], $this->events);
    }

    public function testTheLastFailureKeepsNothingOfItsCallersAlive(): void
    {
        $earlier = ini_set('zend.exception_ignore_args', '0');
        $pool = $this->pool(['breakerThreshold' => 5], builder: static fn () => throw new DomainException());
        $watched = WeakReference::create($argument = new stdClass());
        (static fn (object $argument) => self::tryBorrow($pool))($argument);
        ini_set('zend.exception_ignore_args', $earlier);
        unset($argument);

        self::assertNull($watched->get());
    }

    public function testALoggerCanBorrowWhenTheBreakerOfAFullPoolCloses(): void
    {
        foreach ([static fn ($pool) => $pool->withConnection('is_null'), Lease::from(...)] as $borrow) {
            $pool = $this->connecting(['breakerThreshold' => 1, 'autoConnect' => false]);
            $this->database->fail('connect');
            self::assertThrows(DomainException::class, static fn () => $borrow($pool));
            $this->database->mend();
            [$this->events, $this->log->listener] = [[], function (string $message) use ($pool) {
                str_contains($message, 'breaker closed') && $this->events[] = $pool->withConnection('is_object');
            }];
            usleep(60_000);
            $borrow($pool);

            self::assertSame([true], $this->events);
        }
    }
}
