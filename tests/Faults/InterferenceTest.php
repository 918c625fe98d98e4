<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Faults;

use Closure;
use Amp\CancelledException;
use Amp\TimeoutException;
use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\SingleStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\ManualScheduler;
use WindwalkerPool\Tests\Support\TestCase;

/** Things that happen in the middle of a borrow, and that random programs reach only rarely. */
final class InterferenceTest extends TestCase
{
    public function testACancellationUnderAnotherExceptionIsNoFailedBuildUnlessATimeOutCausedIt(): void
    {
        foreach ([0 => null, 1 => new TimeoutException()] as $failures => $cause) {
            $error = new DomainException('', 0, new CancelledException('', 0, $cause));
            $pool = $this->pool(['breakerThreshold' => 1], builder: static fn () => throw $error);

            self::assertSame($error, self::assertThrows(DomainException::class, $pool->getConnection(...)));
            self::assertSame([$failures, $failures > 0], [$pool->stats()->createFailures, $pool->stats()->breakerOpen]);
        }
    }

    public static function waysIntoASingleStack(): array
    {
        return [
            'built for a borrower' => [static fn (ConnectionPool $pool) => $pool->getConnection()->release()],
            'built ahead' => [static fn (ConnectionPool $pool) => $pool->createConnection()],
        ];
    }

    /** @dataProvider waysIntoASingleStack */
    #[DataProvider('waysIntoASingleStack')]
    public function testASlowPushOfADroppedConnectionOverwritesNoOther(Closure $pushAnother): void
    {
        $loop = new ManualScheduler();
        $pool = $this->pool([], $stack = new class extends SingleStack {
            public Closure $push;

            public function push(ConnectionInterface $connection): void
            {
                ($this->push)(fn () => parent::push($connection));
            }
        });
        $stack->push = static function (Closure $push) use ($loop, $stack): void {
            $stack->push = static fn (Closure $push) => [$push(), $loop->currentId() && $loop->sleep(2)];
            $loop->sleep(1);
            $push();
        };
        $loop->spawn($pool->createConnection(...));
        $loop->spawn(static fn () => [$pool->retireAll(), $pushAnother($pool)]);

        self::assertSame(0, $loop->run());
        $pool->getConnection()->release();
        self::assertCounts(1, 1, $pool);
    }

    public function testAnUnusedNewConnectionDoesNotOverwriteWhatASingleStackHasBeenGiven(): void
    {
        $pool = $this->equip(new class ([], new SingleStack()) extends ConnectionPool {
            public function createConnection(): ConnectionInterface
            {
                $fiber = new \Fiber(fn () => parent::createConnection());
                parent::createConnection();
                $fiber->start();

                throw new DomainException();
            }
        });

        self::assertThrows(DomainException::class, $pool->getConnection(...));
        self::assertCounts(1, 1, $pool);
    }

    public function testACallerThatFetchesItsNewConnectionFromACustomStackLeavesTheRoomToOthers(): void
    {
        $scheduler = new ManualScheduler();
        $stack = new class extends PhpStack {
            public ManualScheduler $scheduler;

            public function pop(?int $timeout = null): ConnectionInterface
            {
                $connection = parent::pop($timeout);
                $this->scheduler->sleep(1);

                return $connection;
            }
        };
        $stack->scheduler = $scheduler;
        $pool = $this->pool(['maxSize' => 2], $stack);
        $lent = [];
        $borrow = static function () use ($pool, &$lent): void {
            $lent[] = $pool->getConnection();
        };

        array_map($scheduler->spawn(...), [$borrow, $borrow]);
        $scheduler->run();

        self::assertCount(2, $lent);
        self::assertNotSame(...$lent);
    }

    public function testAConnectionThatIsRetiredDuringItsPingIsNotLent(): void
    {
        $pool = $this->pool(['heartbeat' => 'lazy']);
        $retired = $pool->getConnection();
        $retired->before['ping'] = static fn () => $pool->retireAll();
        $retired->release();

        self::assertNotSame($retired, $pool->getConnection());
        self::assertSame(1, $retired->count('disconnect'));
        self::assertCounts(0, 1, $pool);
    }

    public function testABorrowFromInsideAPingDoesNotGetThatConnection(): void
    {
        $pool = $this->pool(['heartbeat' => 'lazy']);
        /** @var FakeConnection $only */
        $only = $pool->getConnection();
        $only->before['ping'] = static fn () => self::assertThrows(
            ConnectionPoolException::class,
            $pool->getConnection(...),
        );
        $only->release();

        self::assertSame($only, $pool->getConnection());
        self::assertSame(1, $only->count('ping'));
    }
}
