<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Outage;

use Closure;
use DomainException;
use RuntimeException;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\PoolUnavailableException;
use Windwalker\Pool\Stack\StackInterface;
use WindwalkerPool\Tests\Waiting\LoopTestCase;

/** The breaker runs on the real clock, so each test allows for a probe coming due at any moment. */
abstract class OutageTestCase extends LoopTestCase
{
    /** For a limit that the test runs into, and for one that it must not. */
    protected const SHORT = 0.01;
    protected const LONG = 600;

    protected ?FakeDatabase $database;

    public static function runtimes(): array
    {
        return array_intersect_key(self::loops(), array_flip(['Fibers', 'Fibers, overridden', 'Revolt', 'Swoole']));
    }

    protected function setUp(): void
    {
        parent::setUp();
        $this->database = new FakeDatabase($this->pause(...));
    }

    protected function tearDown(): void
    {
        $this->database = null;
    }

    /** A pool of the fake database. After on(), it has that loop's stack. */
    protected function connecting(array $options = [], ?StackInterface $stack = null): ConnectionPool
    {
        $options += ['autoConnect' => true, 'minSize' => 0];

        return $this->pool($options, $stack ?? $this->stack ?? null, $this->database->build(...));
    }

    /** A call that still hung would keep the loop running after a failed assertion. */
    protected function inLoop(Closure $main): void
    {
        parent::inLoop(function () use ($main): void {
            try {
                $main();
            } finally {
                $this->database->mend();
                $this->database->thaw();
            }
        });
    }

    /** The manual loop's sleep takes no real time. */
    protected function pause(): void
    {
        usleep(200);
        isset($this->runtime) && parent::pause();
    }

    protected function until(Closure $condition): void
    {
        for ($deadline = time() + 60; !$condition(); $this->pause()) {
            time() < $deadline || self::fail('The condition never came true');
        }
    }

    protected function thaw(ConnectionPool $pool): void
    {
        $this->database->thaw();
        $this->until(fn () => $this->database->stuck === 0 && $pool->stats()->busy === 0);
    }

    /** The connection, or what the borrow threw. */
    protected static function tryBorrow(ConnectionPool $pool): object
    {
        try {
            return $pool->getConnection();
        } catch (RuntimeException | DomainException $error) {
            return $error;
        }
    }

    /** Borrows until the breaker refuses. */
    protected function refusalOf(ConnectionPool $pool): PoolUnavailableException
    {
        $this->until(static function () use ($pool, &$outcome): bool {
            return ($outcome = self::tryBorrow($pool)) instanceof PoolUnavailableException;
        });

        return $outcome;
    }

    protected function logged(string $text): int
    {
        $messages = array_merge(...array_values($this->log->messages));

        return count(array_filter($messages, static fn (string $message) => str_contains($message, $text)));
    }

    protected static function assertStats(array $expected, ConnectionPool $pool): void
    {
        $stats = $pool->stats();
        $actual = array_replace($expected, array_intersect_key(get_object_vars($stats), $expected));

        self::assertSame([], array_diff_key($expected, get_object_vars($stats)));
        self::assertSame($expected, $actual);
        self::assertSame($stats->total, $stats->idle + $stats->borrowed + $stats->busy);
    }
}
