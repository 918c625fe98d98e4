<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Outage;

use Closure;
use Exception;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Exception\PoolUnavailableException;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Waiting\LoopTestCase;
use WindwalkerPool\Tests\Waiting\SwooleRuntime;

/** A restart, a stop and a freeze of one real server, under a ready-made pool. */
abstract class OutageCases extends LoopTestCase
{
    /** Whether the driver can give up on a ping. */
    protected const HAS_READ_TIMEOUT = true;

    private const SIZE = 4;
    private const CLIENTS = 20;
    private const LONG = 600;

    protected static ?Database $server = null;
    private int $failedOpens = 0;
    private bool $isOver = false;

    /** The driver's handle. With a time-out, it gives up on a server that is silent for that long. */
    abstract protected function open(?int $timeout): object;

    /** Whether the server's answer to a query is right. */
    abstract protected function query(object $handle): bool;

    public static function tearDownAfterClass(): void
    {
        self::$server = null;
    }

    protected function setUp(): void
    {
        parent::setUp();
        $class = static::SERVER;
        self::skipUnless($class::program() !== null, "The program for $class is not installed");
        self::skipUnless(extension_loaded(static::EXTENSION), 'This PHP lacks ' . static::EXTENSION);
        self::skipUnless(extension_loaded($class::DRIVER), 'This PHP lacks ' . $class::DRIVER);
        self::$server ??= new $class();
    }

    protected function tearDown(): void
    {
        self::$server?->thaw();
        self::$server?->isRunning() === false && self::$server->start();
    }

    public function testARestartBetweenRequestsFailsNone(): void
    {
        $pool = $this->ready();
        $pool->init();

        self::$server->stop();
        self::$server->start();

        self::assertSame(['served' => 50], $this->requests($pool, 50));
        self::assertSame(['ping_failed' => self::SIZE], $pool->stats()->dropped);
    }

    public function testAStopCostsOnlyProbesAndEachIsCounted(): void
    {
        $pool = $this->ready(['breakerThreshold' => 3]);
        $pool->init();
        self::$server->stop();

        for ($outcomes = []; $this->failedOpens < 3 + 2;) {
            $outcomes[] = $this->request($pool);
        }

        $counts = array_count_values($outcomes);
        self::assertSame(['failed', 'unavailable'], array_keys($counts));
        self::assertSame([5, 5], [$counts['failed'], $pool->stats()->createFailures]);
        self::assertSame($counts['unavailable'], $pool->stats()->rejected);

        self::$server->start();
        Eventually::holds(fn () => $this->request($pool) === 'served');
        self::assertSame([5, false], [$this->failedOpens, $pool->stats()->breakerOpen]);
    }

    public function testTheDriversOwnTimeoutOpensTheBreakerOnAFrozenServer(): void
    {
        $pool = $this->ready(['breakerThreshold' => 1], timeout: 1);
        static::HAS_READ_TIMEOUT && $this->request($pool);
        self::$server->freeze();

        self::assertSame('failed', $this->request($pool));
        self::assertSame([1, true], [$pool->stats()->createFailures, $pool->stats()->breakerOpen]);
        self::assertSame((int) static::HAS_READ_TIMEOUT, $pool->stats()->dropped['ping_failed'] ?? 0);

        self::$server->thaw();
        Eventually::holds(fn () => $this->request($pool) === 'served');
    }

    public function testTheGraceHidesARestartFromFibers(): void
    {
        $this->on('Fibers');

        self::assertSame(['served'], $this->outcomesOfARestart());
    }

    public function testARestartFailsOnlyCoroutinesThatHadAConnection(): void
    {
        $this->onHookedSwoole();

        self::assertSame(['served'], array_values(array_diff($this->outcomesOfARestart(), ['broken'])));
    }

    public function testFibersAreAnsweredWhileTheServerIsFrozen(): void
    {
        $this->on('Fibers');
        $pool = $this->ready(['driverTimeout' => 0.05, 'waitTimeout' => 0.2]);
        // These drivers block, so the part of a connect that suspends is a greeting on a socket of its own.
        $pool->setConnectionBuilder(function () {
            $socket = stream_socket_client('tcp://127.0.0.1:' . self::$server->port);
            fwrite($socket, static::GREETING);
            stream_set_blocking($socket, false);
            $this->until(static fn () => fread($socket, 1) !== '');

            return new (static::CONNECTION)(fn () => $this->open(null));
        });

        $this->inLoop(fn () => $this->answerEverybodyInAFreeze($pool));

        self::assertSame([self::SIZE, self::SIZE], [$pool->stats()->createFailures, $pool->stats()->created]);
    }

    public function testCoroutinesAreAnsweredWhileTheServerIsFrozen(): void
    {
        $this->onHookedSwoole();
        $pool = $this->ready(['waitTimeout' => 0.2]);

        $this->inLoop(function () use ($pool) {
            $pool->init();
            $pool->options->driverTimeout = 0.05;
            $this->answerEverybodyInAFreeze($pool);
        });

        self::assertSame(self::SIZE, $pool->stats()->dropped['ping_failed']);
    }

    /** The manual loop's sleep takes no real time. */
    protected function until(Closure $condition): void
    {
        parent::until(static fn () => $condition() || usleep(1_000));
    }

    private function answerEverybodyInAFreeze(ConnectionPool $pool): void
    {
        self::$server->freeze();
        try {
            foreach (range(1, self::CLIENTS) as $_) {
                $this->spawn(fn () => $this->events[] = $this->request($pool));
            }
            $this->until(fn () => count($this->events) === self::CLIENTS);

            self::assertSame(['timed out' => self::CLIENTS], array_count_values($this->events));
            self::assertSame([self::SIZE, self::SIZE], [$pool->stats()->total, $pool->stats()->busy]);
        } finally {
            $pool->options->driverTimeout = $pool->options->waitTimeout = self::LONG;
            self::$server->thaw();
        }
        $this->until(static fn () => $pool->stats()->busy === 0);
        self::assertSame(['served' => 10], $this->requests($pool, 10));
        $pool->shutdown(self::LONG);
    }

    /** The server stays away until every client waits for it. */
    private function outcomesOfARestart(): array
    {
        $pool = $this->ready(['outageGrace' => self::LONG]);
        $this->inLoop(function () use ($pool) {
            foreach (range(1, self::CLIENTS) as $_) {
                $this->spawn(function () use ($pool) {
                    for (; !$this->isOver; $this->pause()) {
                        $this->events[] = $this->request($pool);
                    }
                });
            }
            try {
                $this->until(fn () => count($this->events) > 100);
                self::$server->stop();
                $this->until(static fn () => $pool->stats()->breakerOpen && $pool->stats()->waiting === self::CLIENTS);
                self::$server->start();
                $goal = count($this->events) + 100;
                $this->until(fn () => count($this->events) > $goal);
            } finally {
                $this->isOver = true;
            }
            $this->until(static fn () => $pool->stats()->idle === $pool->stats()->total && !$pool->stats()->waiting);
            $pool->close();
        });
        self::assertSame($this->failedOpens, $pool->stats()->createFailures);
        self::assertLessThanOrEqual(self::SIZE, count(array_keys($this->events, 'broken')));

        return array_values(array_unique($this->events));
    }

    private function onHookedSwoole(): void
    {
        self::needsSwoole();
        self::skipUnless(defined(static::HOOK), 'This Swoole was built without ' . static::HOOK);
        $this->runtime = new SwooleRuntime(constant(static::HOOK));
        $this->stack = $this->runtime->stack();
    }

    private function ready(array $options = [], ?int $timeout = null): ConnectionPool
    {
        $open = function () use ($timeout): object {
            try {
                return @$this->open($timeout);
            } catch (Exception $error) {
                $this->failedOpens++;
                throw $error;
            }
        };
        $options += ['maxSize' => self::SIZE, 'pingAfter' => 0, 'waitTimeout' => self::LONG];

        return (static::CONNECTION)::pool($open, $options, $this->stack ?? new PhpStack());
    }

    private function requests(ConnectionPool $pool, int $count): array
    {
        return array_count_values(array_map(fn () => $this->request($pool), range(1, $count)));
    }

    private function request(ConnectionPool $pool): string
    {
        $hasBorrowed = false;
        try {
            return $pool->withConnection(function ($connection) use (&$hasBorrowed): string {
                $hasBorrowed = true;

                return @$this->query($connection->get()) ? 'served' : 'wrong';
            });
        } catch (Exception $error) {
            return match (true) {
                $error instanceof PoolUnavailableException => 'unavailable',
                $error instanceof WaitTimeoutException => 'timed out',
                $error instanceof ConnectionPoolException => throw $error,
                default => $hasBorrowed ? 'broken' : 'failed',
            };
        }
    }
}
