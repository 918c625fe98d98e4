<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use Closure;
use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use ValueError;
use WeakReference;
use Windwalker\Pool\Exception\ConnectionPoolException;
use WindwalkerPool\Tests\Support\ArrayStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\TestCase;

final class CloseTest extends TestCase
{
    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testCloseTouchesOnlyIdleConnectionsAndLeavesThePoolUsable(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 3], $stack());
        $pool->init();
        $held = $pool->getConnection();

        self::assertSame(2, $pool->close());
        self::assertCount(2, preg_grep('/^Connection closed: \d+$/', $this->log->messages['info']));
        $held->release();
        self::assertSame([], $held->calls);
        self::assertSame(1, $pool->close());
        self::assertNotSame($held, $pool->getConnection());
    }

    public function testCloseGivesTheStackItsTimeoutAndOutlastsAFailingDisconnect(): void
    {
        $pool = $this->pool(['maxSize' => 2, 'closeTimeout' => 7], $stack = new ArrayStack());
        $pool->init();
        $stack->idle[0]->before['disconnect'] = static fn () => throw new DomainException('stuck');

        self::assertSame(2, $pool->close());

        self::assertSame([7, 7], $stack->timeouts);
        self::assertSame(['Error while closing connection: stuck'], $this->log->messages['warning']);
    }

    public function testDestroyingThePoolClosesItAndStopsItsTimer(): void
    {
        $pool = $this->pool(['timerInterval' => 5], $stack = new ArrayStack());
        $pool->init();
        [$connection] = $stack->idle;
        self::assertSame(5, $stack->interval);

        unset($pool);

        self::assertSame([['disconnect'], null], [$connection->calls, $stack->interval]);
        self::assertNull(($stack->tick)(), 'A late tick does nothing');
    }

    public function testACycleThroughAnIdleConnectionIsCollected(): void
    {
        $pool = $this->pool();
        $pool->createConnection()->before['ping'] = static fn () => $pool;
        $watch = WeakReference::create($pool);

        unset($pool);
        gc_collect_cycles();

        self::assertNull($watch->get());
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testRetireAllClosesIdleConnectionsNowAndBorrowedOnesLater(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 3], $stack());
        $pool->init();
        $old = $pool->getConnection();

        $pool->retireAll();
        self::assertCounts(0, 1, $pool);
        self::assertSame([], $old->calls);

        self::releaseAll([$new = $pool->getConnection(), $old]);
        self::assertSame([['disconnect'], []], [$old->calls, $new->calls]);
        self::assertSame(['retired' => 3], $pool->stats()->dropped);
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testShutdownIsForGood(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 3], $stack());
        $pool->init();
        $held = $pool->getConnection();

        self::assertSame(1, $pool->shutdown());
        self::assertCounts(0, 1, $pool);
        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'shut down');
        self::assertThrows(ConnectionPoolException::class, $pool->createConnection(...), 'shut down');

        $held->release();
        $pool->release(new FakeConnection());
        $pool->maintain();
        self::assertCounts(0, 0, $pool);
        self::assertSame(0, $pool->shutdown());
    }

    public function testShutdownStopsTheTimerAndDoesNotWaitWhereTheStackCannot(): void
    {
        $pool = $this->pool(['timerInterval' => 1], $stack = new ArrayStack());
        $pool->init();
        $held = $pool->getConnection();

        self::assertThrows(ValueError::class, static fn () => $pool->shutdown(NAN));
        self::assertSame([1, null], [$pool->shutdown(3600), $stack->interval]);
    }

    public function testAConnectionThatIsBuiltDuringShutdownIsClosed(): void
    {
        $pool = $this->pool(builder: static function () use (&$pool, &$late) {
            $pool->shutdown();

            return $late = new FakeConnection();
        });

        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'shut down');

        self::assertSame(['disconnect'], $late->calls);
        self::assertCounts(0, 0, $pool);
    }
}
