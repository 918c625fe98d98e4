<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use Closure;
use DomainException;
use Generator;
use LogicException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Enum\ConnectionState;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\ResettableConnection;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** withConnection() with a callback that throws, or that is a generator. */
final class CallbackTest extends TestCase
{
    private static function failIn(ConnectionPool $pool, ?Closure $first = null): FakeConnection
    {
        $error = new DomainException();
        $callback = static function (FakeConnection $lent) use ($first, $error, &$connection) {
            $connection = $lent;
            $first?->__invoke($lent);
            throw $error;
        };

        self::assertSame($error, self::assertThrows($error::class, static fn () => $pool->withConnection($callback)));

        return $connection;
    }

    private function forgivingPool(array $options = [], ?Closure $stack = null): ConnectionPool
    {
        $options += ['dropOnError' => false];

        return $this->pool($options, $stack?->__invoke(), static fn () => new ResettableConnection());
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testWithDropOnErrorOffTheConnectionIsResetPingedAndKept(Closure $stack): void
    {
        $pool = $this->forgivingPool(stack: $stack);

        $connection = self::failIn($pool);
        $pool->withConnection(static fn () => null);

        self::assertSame(['connect', 'reset', 'ping', 'reset'], $connection->calls, 'Only the failure is pinged for');
        self::assertCounts(1, 1, $pool);
    }

    public function testTheDefaultDropsEvenAResettableOne(): void
    {
        self::assertSame(['connect', 'disconnect'], self::failIn($this->forgivingPool(['dropOnError' => true]))->calls);
    }

    public function testOneThatCannotBeResetIsDroppedAllTheSame(): void
    {
        self::assertSame(['connect', 'disconnect'], self::failIn($this->pool(['dropOnError' => false]))->calls);
    }

    public static function spoilers(): array
    {
        $throw = static fn () => throw new LogicException();

        return [
            'reset() throws' => [static fn ($it) => $it->before['reset'] = $throw, 'reset_failed'],
            'ping() throws' => [static fn ($it) => $it->before['ping'] = $throw, 'ping_failed'],
            'ping() is false' => [static fn ($it) => $it->healthy = false, 'ping_failed'],
            'it is abandoned' => [static fn ($it) => $it->setState(ConnectionState::ABANDONED), 'abandoned'],
        ];
    }

    /** @dataProvider spoilers */
    #[DataProvider('spoilers')]
    public function testOneThatFailsItsCheckIsDroppedAndTheCallerGetsItsOwnError(Closure $spoil, string $reason): void
    {
        $pool = $this->forgivingPool();

        self::assertSame(1, self::failIn($pool, $spoil)->count('disconnect'));
        self::assertSame([0, [$reason => 1]], [$pool->totalCount(), $pool->stats()->dropped]);
    }

    public function testOnResetMakesAnyConnectionResettable(): void
    {
        $onReset = static fn (FakeConnection $connection) => $connection->calls[] = 'onReset';
        $pool = $this->pool(['dropOnError' => false, 'onReset' => $onReset]);

        self::assertSame(['connect', 'onReset', 'ping'], self::failIn($pool)->calls);
    }

    public function generate(): Generator
    {
        yield 1;
    }

    public function testAGeneratorKeepsTheLoanUntilItHasFinished(): void
    {
        $invokable = new class {
            public function __invoke(): Generator
            {
                yield 1;
            }
        };
        $pool = $this->pool();
        $callbacks = [static fn () => yield 1, [$this, 'generate'], $invokable, fn () => $this->generate()];
        foreach ($callbacks as $callback) {
            $generator = $pool->withConnection($callback);

            self::assertSame(1, $generator->current());
            self::assertCounts(0, 1, $pool);
            $generator->next();
            self::assertCounts(1, 1, $pool);
        }
        self::assertSame([], $this->log->messages['warning']);
    }

    public function testAGeneratorThatIsDestroyedGivesTheLoanBackAfterItsOwnCleanUp(): void
    {
        $pool = $this->pool();
        $pool->withConnection(static fn () => yield 1);
        self::assertCounts(1, 1, $pool);

        $pool->withConnection(static function () use ($pool, &$idle) {
            try {
                yield 1;
            } finally {
                $idle = count($pool);
            }
        })->current();

        self::assertSame(0, $idle);
        self::assertCounts(1, 1, $pool);
    }

    public function testAGeneratorsVariablesGoBeforeItsLoanEndsAndNoTraceProlongsIt(): void
    {
        self::assertPrints('0 1', Process::code(<<<'PHP'
            ini_set('zend.exception_ignore_args', '0');
            ($pool = new ConnectionPool())->setConnectionBuilder(fn () => new FakeConnection());
            $rows = function (...$named) use ($pool) {
                $guard = new class ($pool) {
                    public function __construct(private $pool)
                    {
                    }

                    public function __destruct()
                    {
                        echo count($this->pool);
                    }
                };
                yield new Exception();
            };
            [$exception] = [...$pool->withConnection(fn () => $rows(key: new stdClass()))];
            echo ' ', count($pool);
            PHP));
    }

    public function testAGeneratorThatThrowsEndsTheLoanAsACallbackWould(): void
    {
        $pool = $this->pool();
        $generator = $pool->withConnection(static fn () => yield throw new \DomainException());

        self::assertThrows(\DomainException::class, $generator->current(...));
        self::assertCounts(0, 0, $pool);
    }

    public function testAGeneratorInACycleIsCollectedAndItsLoanEnds(): void
    {
        $pool = $this->pool();
        $owner = new \stdClass();
        $owner->rows = $pool->withConnection(static fn () => yield $owner);
        $owner->rows->current();
        unset($owner);
        gc_collect_cycles();

        self::assertCounts(1, 1, $pool);
    }
}
