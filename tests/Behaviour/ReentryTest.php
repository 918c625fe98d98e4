<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use ArrayObject;
use Closure;
use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Lease;
use Windwalker\Pool\Stack\SingleStack;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\TestCase;

/** A logger that writes to the database uses the very pool that it logs for. */
final class ReentryTest extends TestCase
{
    public static function loggers(): array
    {
        $uses = [
            'releases' => static fn (ConnectionPool $pool) => $pool->getConnection()->release(),
            'drops' => static fn (ConnectionPool $pool) => $pool->dropConnection($pool->getConnection()),
            'leases' => static fn (ConnectionPool $pool) => Lease::tryFrom($pool),
            'closes' => static fn (ConnectionPool $pool) => $pool->close(),
            'retires' => static fn (ConnectionPool $pool) => $pool->retireAll(),
            'maintains' => static fn (ConnectionPool $pool) => $pool->maintain(),
        ];
        $stacks = self::stacks() + ['SingleStack' => [static fn () => new SingleStack()]];
        $cases = [];
        foreach ($stacks as $kind => [$stack]) {
            foreach ($uses as $verb => $use) {
                $cases["$kind, $verb"] = [$stack, $use];
            }
        }

        return $cases;
    }

    /** @dataProvider loggers */
    #[DataProvider('loggers')]
    public function testTheOuterBorrowerIsServedWhateverIsLoggedOnItsWay(Closure $stack, Closure $use): void
    {
        $causes = [
            'a build' => static fn () => null,
            'an expiry' => static fn (ConnectionPool $pool) => $pool->createConnection()->backdate(100),
            'a failed ping' => static fn (ConnectionPool $pool) => $pool->createConnection()->healthy = false,
            'a failed disconnect' => static function (ConnectionPool $pool) {
                $pool->createConnection()->backdate(100)->before['disconnect'] = fn () => throw new DomainException();
            },
        ];
        foreach ([ConnectionPool::class, HookedPool::class] as $class) {
            foreach ($causes as $cause => $arrange) {
                $pool = $this->equip(new $class(['heartbeat' => 'lazy'], $stack()));
                $arrange($pool);
                $uses = $this->logThrough($pool, $use);

                $connection = $pool->getConnection();

                $this->log->listener = null;
                self::assertSame(0, $connection->count('disconnect'), "$class, $cause");
                self::assertSame([1, 1], [$pool->stats()->borrowed, $pool->totalCount()], "$class, $cause");
                self::assertNotEmpty($uses);
                $connection->release();
            }
        }
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testALoggerCanBorrowWhileItReportsAReclaimedLeak(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 2, 'reclaimLeaks' => true], $stack());
        $held = $pool->getConnection();
        $uses = $this->logThrough($pool, static fn () => $pool->withConnection(static fn () => null));

        unset($held);

        $this->log->listener = null;
        self::assertCount(1, $uses);
        self::assertCounts(1, 1, $pool);
    }

    /** Like any logger that uses a database, it does not log its own work. Returns its lines. */
    private function logThrough(ConnectionPool $pool, Closure $use): ArrayObject
    {
        [$lines, $isWriting] = [new ArrayObject(), false];
        $this->log->listener = static function (string $line) use ($pool, $use, $lines, &$isWriting) {
            if (!$isWriting) {
                $isWriting = true;
                $use($pool);
                [$lines[], $isWriting] = [$line, false];
            }
        };

        return $lines;
    }
}
