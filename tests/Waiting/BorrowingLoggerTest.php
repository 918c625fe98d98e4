<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Closure;
use DomainException;
use LogicException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\ResettableConnection;

/** A logger that borrows must not wait for the very slot that it is being told about. */
final class BorrowingLoggerTest extends LoopTestCase
{
    /** Options, and what makes the pool log about its only connection. */
    private static function occasions(): array
    {
        $throw = static fn () => throw new DomainException();
        $idleThen = static fn (string $method, Closure $spoil) => static function ($pool) use ($method, $spoil) {
            $pool->withConnection($spoil);
            $result = $pool->$method();
            is_object($result) && $result->release();
        };
        $forgiven = static function ($pool) use ($throw) {
            $callback = static fn ($it) => throw new LogicException(($it->before['ping'] = $throw)::class);
            self::assertThrows(LogicException::class, static fn () => $pool->withConnection($callback));
        };

        return [
            'maxUses' => [['maxUses' => 1], static fn ($pool) => $pool->getConnection()->release()],
            'an expiry' => [[], $idleThen('getConnection', static fn ($it) => $it->backdate(100))],
            'a failed reset' => [[], $idleThen('count', static fn ($it) => $it->before['reset'] = $throw)],
            'a failed disconnect' => [[], $idleThen('close', static fn ($it) => $it->before['disconnect'] = $throw)],
            'a failed heartbeat' => [
                ['heartbeat' => 'intervals'],
                $idleThen('maintain', static fn ($it) => $it->before['ping'] = $throw),
            ],
            'a failed ping after an error' => [['dropOnError' => false], $forgiven],
            'a reclaimed leak' => [['reclaimLeaks' => true], static fn ($pool) => $pool->getConnection() && true],
        ];
    }

    public static function cases(): array
    {
        $cases = [];
        foreach (['Fibers', 'Fibers, from scratch', 'Swoole', 'Swoole, overridden'] as $loop) {
            foreach (array_keys(self::occasions()) as $occasion) {
                $cases["$loop: $occasion"] = [$loop, $occasion];
            }
        }

        return $cases;
    }

    /** @dataProvider cases */
    #[DataProvider('cases')]
    public function testItIsServed(string $loop, string $occasion): void
    {
        $this->on($loop);
        [$options, $action] = self::occasions()[$occasion];
        $pool = $this->pool($options, $this->stack, static fn () => new ResettableConnection());
        $this->inLoop(function () use ($pool, $action) {
            $pool->init();
            $this->log->listener = function () use ($pool) {
                $this->log->listener = null;
                $pool->withConnection(fn () => $this->events[] = 'written');
            };

            $action($pool);

            self::assertSame([['written'], 0], [$this->events, $pool->stats()->borrowed]);
        });
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testItHoldsUpNoneOfTheCallersOfAColdPool(string $loop): void
    {
        foreach ([[ConnectionPool::class, -1], [HookedPool::class, -1], [ConnectionPool::class, 30]] as $setup) {
            $this->on($loop);
            $this->events = [];
            $pool = $this->equip(new $setup[0](['driverTimeout' => $setup[1]], $this->stack), $this->buildSlowly(...));
            $this->log->listener = function () use ($pool) {
                $this->log->listener = null;
                $pool->withConnection(fn () => $this->events['logger'] = 'returned');
            };

            $this->inLoop(function () use ($pool) {
                foreach (['a', 'b', 'c'] as $name) {
                    $this->attempt($name, static fn () => $pool->getConnection()->release());
                }
            });

            self::assertSame(['returned' => 4], array_count_values($this->events), implode(' ', $setup));
        }
    }
}
