<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Closure;
use DomainException;
use ErrorException;
use PHPUnit\Framework\Attributes\DataProvider;
use Psr\Log\NullLogger;
use Swoole\Coroutine;
use Windwalker\Pool\Lease;
use WindwalkerPool\Tests\Support\ResettableConnection;

/** An exception stays in the task in whose call it arose, and no log line takes its place. */
final class CancellationTest extends LoopTestCase
{
    private bool $isStuck = false;

    /** Each way into a driver call whose errors the pool only logs: options, the call, and what leads to it. */
    private static function loggedCalls(): array
    {
        $release = static fn ($pool, $held) => $held->release();
        $idleThen = static fn (string $method, int $age = 0) => static function ($pool, $held) use ($method, $age) {
            $held->backdate($age)->release();
            $pool->$method();
        };
        $fail = static function ($pool, $held) {
            $held->release();
            $pool->withConnection(static fn () => throw new DomainException());
        };

        return [
            'a release' => [[], 'reset', $release],
            'onReset' => [['onReset' => static fn ($connection) => $connection->ping()], 'ping', $release],
            'maxUses' => [['maxUses' => 1], 'disconnect', $release],
            'a drop' => [[], 'disconnect', static fn ($pool, $held) => $pool->dropConnection($held)],
            'close()' => [[], 'disconnect', $idleThen('close')],
            'retireAll()' => [[], 'disconnect', $idleThen('retireAll')],
            'expiry at a borrow' => [[], 'disconnect', $idleThen('getConnection', 100)],
            'expiry in maintain()' => [[], 'disconnect', $idleThen('maintain', 100)],
            'a heartbeat' => [['heartbeat' => 'intervals'], 'ping', $idleThen('maintain')],
            'a failed callback' => [[], 'disconnect', $fail],
            'the check after a failed callback' => [['dropOnError' => false], 'ping', $fail],
        ];
    }

    /** Only an exception ends this. */
    private function hang(): void
    {
        $this->isStuck = true;
        $this->runtime->sleep(5);
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testACancellationInADriverCallStaysWithItsTask(string $loop): void
    {
        foreach (self::loggedCalls() as $case => [$options, $call, $action]) {
            $this->on($loop);
            $this->needsAborts();
            [$this->events, $this->isStuck] = [[], false];
            $pool = $this->pool($options, $this->stack, static fn () => new ResettableConnection());
            $this->inLoop(function () use ($pool, $case, $call, $action) {
                $held = $pool->getConnection();
                $held->before[$call] = $this->hang(...);
                $victim = $this->attempt('victim', static fn () => $action($pool, $held));
                $this->until(fn () => $this->isStuck);
                $pool->options->merge(['maxUses' => -1, 'onReset' => null]);
                $this->attempt('waiter', static fn () => $pool->getConnection()->release());
                $this->until(fn () => $this->stack->waitingCount() === 1);

                $cancellation = $this->abort($victim);
                $this->until(fn () => count($this->events) === 2);

                self::assertEquals(['victim' => $cancellation, 'waiter' => 'returned'], $this->events, $case);
                self::assertSame([1, []], [$held->count('disconnect'), $this->log->messages['warning']], $case);
                self::assertCounts(1, 1, $pool);
            });
        }
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testACancelledBuildIsNoFailureAndDoesNotFallBack(string $loop): void
    {
        $this->on($loop);
        $this->needsAborts();
        $pool = $this->pool(['maxSize' => 2, 'minSize' => 2], $this->stack);
        $this->inLoop(function () use ($pool) {
            $pool->createConnection()->connect();
            $pool->setConnectionBuilder($this->hang(...));
            $victim = $this->attempt('victim', $pool->getConnection(...));
            $this->until(fn () => $this->isStuck);

            $cancellation = $this->abort($victim);
            $this->until(fn () => $this->events !== []);

            self::assertSame([['victim' => $cancellation], 0], [$this->events, $pool->stats()->createFailures]);
            self::assertCounts(1, 1, $pool);
        });
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testACancelledCallbackDropsItsConnectionWhateverDropOnErrorSays(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['dropOnError' => false], $this->stack, static fn () => new ResettableConnection());
        $isOnSwoole = $this->runtime instanceof SwooleRuntime;
        $this->inLoop(function () use ($pool, $isOnSwoole) {
            $connection = $pool->createConnection();
            $victim = $this->attempt('victim', fn () => $pool->withConnection(function () {
                $this->hang();
                // Swoole's plain cancel() only makes the driver's call fail.
                throw new DomainException();
            }));
            $this->until(fn () => $this->isStuck);

            $isOnSwoole ? $this->runtime->cancel($victim) : $this->runtime->abort($victim);
            $this->until(fn () => $this->events !== []);

            self::assertSame(['connect', 'disconnect'], $connection->calls);
            self::assertCounts(0, 0, $pool);
        });
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testALeakWarningThatBecomesAnExceptionIsThrownAtTheLeak(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['reclaimLeaks' => true], $this->stack)->setLogger(new NullLogger());
        set_error_handler(static fn (int $level, string $text) => throw new ErrorException($text), E_USER_WARNING);
        try {
            $this->inLoop(function () use ($pool) {
                $held = $pool->getConnection();
                $this->attempt('leaker', static function () use ($pool) {
                    $pool->getConnection()->leakWarning = true;
                });
                $this->attempt('waiter', static fn () => $pool->getConnection()->release());
                $this->until(fn () => $this->stack->waitingCount() === 2);
                $pool->dropConnection($held);
            });
        } finally {
            restore_error_handler();
        }

        self::assertEquals(['leaker' => ErrorException::class, 'waiter' => 'returned'], $this->events);
        self::assertCounts(1, 1, $pool);
    }

    public static function swooleStacks(): array
    {
        return array_filter(self::waitingStacks(), static fn (array $row) => str_starts_with($row[0], 'Swoole'));
    }

    /** Each task of the pool's own that can be in a driver call: options, the call, and what leads to it. */
    public static function ownTasks(): array
    {
        $release = static fn ($pool) => $pool->getConnection()->release();
        $init = static fn ($pool) => $pool->init();

        return [
            'a driver call' => [['driverTimeout' => 30], 'reset', $release],
            'a driver call that its caller has left' => [['driverTimeout' => self::MOMENT], 'reset', $release],
            'a tick' => [['heartbeat' => 'intervals', 'timerInterval' => 1], 'ping', $init],
            'a destroyed lease' => [[], 'reset', static fn ($pool) => Lease::from($pool) && null],
        ];
    }

    /**
     * A server that stops may cancel every coroutine, and an exception that left one of ours would be fatal.
     *
     * @dataProvider ownTasks
     */
    #[DataProvider('ownTasks')]
    public function testACancelledWaitEndsATaskOfThePoolQuietly(array $options, string $call, Closure $action): void
    {
        $this->on('Swoole');
        $this->endOwnTask($options, $call, $action, $this->runtime->cancel(...));
    }

    /** @dataProvider ownTasks */
    #[DataProvider('ownTasks')]
    public function testSwoolesExceptionEndsATaskOfThePoolQuietly(array $options, string $call, Closure $action): void
    {
        $this->on('Swoole');
        $this->needsAborts();
        $this->endOwnTask($options, $call, $action, $this->runtime->abort(...));
    }

    /** That coroutine runs no code of the application's, and Swoole looks for a line to name in its exception. */
    public function testAWaiterCanCancelTheCoroutineThatHasWokenIt(): void
    {
        $this->on('Swoole');
        $this->needsAborts();
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->queue($pool, 'waiter', function ($connection) {
                $others = array_diff([...Coroutine::list()], [Coroutine::getCid()]);
                $this->events[] = array_map($this->abort(...), array_values($others));
                $connection->release();
            });
            $held->release();
        });

        self::assertSame(['waiter', [Coroutine\CanceledException::class]], $this->events);
        self::assertCounts(1, 1, $pool);
    }

    private function endOwnTask(array $options, string $call, Closure $action, Closure $end): void
    {
        $other = $this->pool([], $this->runtime->stack());
        $pool = $this->pool($options, $this->stack, static fn () => new ResettableConnection());
        $main = function () use ($pool, $other, $options, $call, $action, $end) {
            $held = $other->getConnection();
            $connection = $pool->createConnection();
            $connection->connect();
            $connection->before[$call] = function () use ($other, &$task) {
                $task = Coroutine::getCid();
                $other->getConnection();
            };
            $this->attempt('caller', static fn () => $action($pool));
            $this->until(function () use (&$task, $options) {
                return $task && ($this->events || ($options['driverTimeout'] ?? 0) > 1);
            });

            $end($task);
            $this->until(fn () => $this->events && $pool->totalCount() === 0);

            self::assertSame([false, 1], [Coroutine::exists($task), $connection->count('disconnect')]);
            $pool->shutdown();
            $held->release();
        };

        self::assertSame('', self::errorLogOf(fn () => $this->inLoop($main)));
    }

    /** @dataProvider swooleStacks */
    #[DataProvider('swooleStacks')]
    public function testAnExitInADriverCallReachesItsCoroutine(string $loop): void
    {
        foreach ([-1, 30] as $driverTimeout) {
            foreach (self::loggedCalls() as $case => [$options, $call, $action]) {
                $this->on($loop);
                $options += compact('driverTimeout');
                $pool = $this->pool($options, $this->stack, static fn () => new ResettableConnection());
                $this->inLoop(function () use ($pool, $case, $call, $action) {
                    $held = $pool->getConnection();
                    $held->before[$call] = static fn () => exit(4);
                    $this->events = [];
                    $this->attempt($case, static fn () => $action($pool, $held));
                    $this->until(fn () => $this->events !== []);

                    self::assertStringEndsWith('Swoole\ExitException', $this->events[$case], $case);
                    self::assertSame([0, []], [$pool->totalCount(), $this->log->messages['warning']], $case);
                });
            }
        }
    }
}
