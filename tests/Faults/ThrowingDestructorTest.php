<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Faults;

use Error;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Waiting\LoopTestCase;

/** The pool is often the last to hold a connection. What its destructor throws is not the fault of the next call. */
final class ThrowingDestructorTest extends LoopTestCase
{
    private static function doomed(): FakeConnection
    {
        return new class extends FakeConnection {
            public function __destruct()
            {
                throw new Error('from the destructor');
            }
        };
    }

    /** Returns it with its second connection. The first is doomed, and has been idle for too long. */
    private function poolOfTwo(array $options): array
    {
        $this->on('Fibers');
        $sound = new FakeConnection();
        $next = [self::doomed(), $sound];
        $pool = $this->pool($options + ['maxSize' => 2], $this->stack, static function () use (&$next) {
            return array_shift($next) ?? new FakeConnection();
        });
        self::releaseAll($both = self::borrow($pool, 2));
        $both[0]->backdate(3600);

        return [$pool, $sound];
    }

    public function testABorrowDoesNotTakeItForAFailedPing(): void
    {
        [$pool, $sound] = $this->poolOfTwo(['heartbeat' => 'lazy']);

        self::assertThrows(Error::class, $pool->getConnection(...), 'from the destructor');

        self::assertSame($sound, $pool->getConnection());
    }

    public function testABorrowDoesNotTakeItForAFailedBuild(): void
    {
        [$pool, $sound] = $this->poolOfTwo([]);
        $pool->dropConnection($sound);

        self::assertThrows(Error::class, $pool->getConnection(...), 'from the destructor');

        self::assertSame(0, $pool->stats()->createFailures);
    }

    public function testMaintenanceDoesNotTakeItForAFailedPing(): void
    {
        [$pool, $sound] = $this->poolOfTwo(['heartbeat' => 'intervals']);

        self::assertThrows(Error::class, $pool->maintain(...), 'from the destructor');

        self::assertSame(['ping'], $sound->calls);
    }

    public function testClosingDoesNotSkipTheNextDisconnect(): void
    {
        [$pool, $sound] = $this->poolOfTwo([]);

        self::assertThrows(Error::class, $pool->close(...), 'from the destructor');
        $pool->close();

        self::assertSame(['disconnect'], $sound->calls);
    }

    /** @dataProvider stockLoops */
    #[DataProvider('stockLoops')]
    public function testItStrandsNoWaiter(string $loop): void
    {
        $this->on($loop);
        // With its idle connections hidden, a waiter that is woken comes to them only on its way back to the queue.
        $pool = new class ([], $this->stack) extends ConnectionPool {
            public function count(): int
            {
                return 0;
            }
        };
        $this->inLoop(function () use ($pool) {
            $held = $this->equip($pool, self::doomed(...))->getConnection()->backdate(3600);
            $this->equip($pool);
            $this->queue($pool, 'first');
            $this->attempt('second', $pool->getConnection(...));
            $this->until(fn () => $this->stack->waitingCount() === 2);
            // Both are woken. The first finds no room after all, and queues again before the second evicts.
            $pool->options->maxSize = 2;
            $held->release();
            [$pool->options->maxSize, $held] = [1, null];
        });

        self::assertEquals(['second' => Error::class, 0 => 'first'], $this->events);
    }

    public static function stockLoops(): array
    {
        return array_intersect_key(self::loops(), array_flip(['Fibers', 'Revolt', 'Swoole']));
    }
}
