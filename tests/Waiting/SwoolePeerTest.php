<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** Settings and habits of Swoole and OpenSwoole that the pool has to live with. Each gets a process. */
final class SwoolePeerTest extends TestCase
{
    public static function swooleStacks(): array
    {
        return [
            'stock' => ['new SwooleStack(1)'],
            'subclass' => ['new class (1) extends SwooleStack {}'],
            'overridden' => ['new class (1) extends SwooleStack { use PassesStackCallsOn; }'],
        ];
    }

    private static function script(string $stack, string $code): Process
    {
        SwooleRuntime::skipIfMissing();

        return Process::code(<<<PHP
            use Swoole\{Coroutine, Timer};
            use WindwalkerPool\Tests\{Support\PassesStackCallsOn, Waiting\SwooleRuntime};
            Coroutine::set(['hook_flags' => 0]);
            \$pool = new ConnectionPool([], $stack);
            \$pool->setConnectionBuilder(fn () => new FakeConnection());
            $code
            PHP);
    }

    /** @dataProvider swooleStacks */
    #[DataProvider('swooleStacks')]
    public function testATimerIdFromAnEarlierLoopCancelsNobodysTimer(string $stack): void
    {
        self::assertPrints('same id, survives', self::script($stack, <<<'PHP'
            $pool->options->timerInterval = 5;
            SwooleRuntime::loop(function () use ($pool, &$ours) {
                $pool->init();
                [$ours] = [...Timer::list()];
                Timer::clearAll();
            });
            SwooleRuntime::loop(function () use ($pool, $ours) {
                $theirs = Timer::tick(5000, fn () => null);
                echo $theirs === $ours ? 'same id, ' : 'another id, ';
                $pool->shutdown();
                echo Timer::clear($theirs) ? 'survives' : 'cancelled';
            });
            PHP));
    }

    public function testATimersHandlerGetsItsIdEvenAfterItsStackHasGone(): void
    {
        self::assertPrints('cleared', self::script('new SwooleStack()', <<<'PHP'
            SwooleRuntime::loop(function () {
                (new SwooleStack())->startTimer(fn (int $id) => Timer::clear($id) && print 'cleared', 1);
            });
            PHP));
    }

    public function testATimeLimitThatACallSetsReachesItsCallerOrElseTheLog(): void
    {
        self::skipUnless(method_exists('Swoole\Coroutine', 'setTimeLimit'), 'It takes a Swoole with time limits');
        $process = self::script('new SwooleStack()', <<<'PHP'
            $pool->setConnectionBuilder(fn () => [Coroutine::setTimeLimit(1), Coroutine::sleep(30)]);
            $pool->options->maxSize = 2;
            SwooleRuntime::loop(function () use ($pool) {
                foreach ([0.001, 20] as $pool->options->driverTimeout) {
                    try { $pool->getConnection(); } catch (Exception $error) { echo $error::class, "\n"; }
                }
            });
            PHP);

        self::assertStringMatchesFormat(<<<'TEXT'
            Windwalker\Pool\Exception\WaitTimeoutException
            windwalker_pool: Error in a background task: Swoole\Coroutine\TimeoutException:%s
            Swoole\Coroutine\TimeoutException

            TEXT, $process->output);
    }

    public function testInitStartsAForkedChildsTimer(): void
    {
        self::skipUnless(function_exists('pcntl_fork'), 'pcntl is missing');

        self::assertPrints('1 timer, 0 left', self::script('new SwooleStack()', <<<'PHP'
            $pool->options->timerInterval = 5;
            SwooleRuntime::loop(fn () => [$pool->init(), Timer::clearAll()]);
            if (!(pcntl_fork() && pcntl_wait($status))) {
                SwooleRuntime::loop(function () use ($pool) {
                    $pool->init();
                    echo count(Timer::list()), ' timer, ';
                    $pool->shutdown();
                    echo count(Timer::list()), ' left';
                });
            }
            PHP));
    }

    public function testATimeOutStillComesAfterTheApplicationClearsAllTimers(): void
    {
        self::assertPrints('timed out', self::script('new SwooleStack()', <<<'PHP'
            $held = $pool->getConnection();
            $pool->options->waitTimeout = 0.005;
            SwooleRuntime::loop(function () use ($pool) {
                Coroutine::create(function () use ($pool) {
                    try { $pool->getConnection(); } catch (RuntimeException) { echo 'timed out'; }
                });
                Timer::clearAll();
            });
            PHP));
    }

    public function testAWaiterIsWokenEvenIfItsStackCannotCountIt(): void
    {
        self::needsSwoole();

        self::assertPrints('served, thrown', Process::code(<<<'PHP'
            $stack = new class extends SwooleStack {
                public function waitingCount(): int { throw new Exception('thrown'); }
            };
            $pool = new class (['minSize' => 0], $stack) extends ConnectionPool {
                protected function pop(?int $timeout = null): Windwalker\Pool\ConnectionInterface {
                    return $this->stack->pop($timeout);
                }
            };
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            Swoole\Coroutine\run(function () use ($pool, &$error) {
                $held = $pool->getConnection();
                Swoole\Coroutine::create(fn () => $pool->withConnection(fn () => print 'served, '));
                try { $pool->dropConnection($held); } catch (Exception $error) {}
            });
            echo $error->getMessage();
            PHP));
    }

    /** A push into a channel runs the waiter, and holds on to the connection until the waiter has ended. */
    public function testALeakWarningThatThrowsInAHandOffGoesToPhpsLog(): void
    {
        $process = self::script(self::swooleStacks()['overridden'][0], <<<'PHP'
            set_error_handler(fn () => throw new ErrorException('a leak'), E_USER_WARNING);
            SwooleRuntime::loop(function () use ($pool) {
                $held = $pool->getConnection();
                $held->leakWarning = true;
                Coroutine::create(fn () => $pool->getConnection() && print 'served, ');
                $held->release();
            });
            PHP);

        self::assertPrints("served, windwalker_pool: Error in a background task: ErrorException: a leak\n", $process);
    }

    /** @dataProvider swooleStacks */
    #[DataProvider('swooleStacks')]
    public function testAWakeLeavesNoMemoryBehind(string $stack): void
    {
        self::assertPrints('flat flat ', self::script($stack, <<<'PHP'
            $handOff = function (int $times) use ($pool) {
                $done = new Coroutine\Channel(1);
                for ($lap = 0; $lap < $times; $lap++) {
                    $held = $pool->getConnection();
                    Coroutine::create(fn () => $pool->withConnection(fn () => $done->push(true)));
                    $held->release();
                    $done->pop();
                }
                return memory_get_usage();
            };
            SwooleRuntime::loop(function () use ($pool, $handOff) {
                foreach ([-1, 60] as $pool->options->waitTimeout) {
                    $bytes = -$handOff(20) + $handOff(200);
                    echo $bytes < 200 * 32 ? 'flat ' : "$bytes bytes ";
                }
            });
            PHP));
    }

    /** @dataProvider swooleStacks */
    #[DataProvider('swooleStacks')]
    public function testWaitersThatFillMaxConcurrencyAreServedAndTimedOut(string $stack): void
    {
        self::skipUnless(SwooleRuntime::isOpenSwoole(), "max_concurrency is OpenSwoole's: set SWOOLE_EXTENSION to it");

        self::assertPrints('0 1 2 3 timed out', self::script($stack, <<<'PHP'
            // A loop that spins runs into this limit on processor time.
            set_time_limit(20);
            Coroutine::set(['max_concurrency' => 1]);
            SwooleRuntime::loop(function () use ($pool) {
                $held = $pool->getConnection();
                foreach (range(0, 3) as $number) {
                    Coroutine::create(fn () => $pool->withConnection(fn () => print "$number "));
                }
                $held->release();
                $held = $pool->getConnection();
                $pool->options->waitTimeout = 0.002;
                try { $pool->getConnection(); } catch (RuntimeException) { echo 'timed out'; }
            });
            PHP));
    }

    /** @dataProvider swooleStacks */
    #[DataProvider('swooleStacks')]
    public function testThePreemptiveSchedulerMaySwitchInsideAnyStep(string $stack): void
    {
        self::skipUnless(getenv('OPCACHE') !== 'jit', 'Swoole does not preempt a loop that the JIT has compiled');
        self::assertPrints('0 shared, 2 of 2', self::script($stack, <<<'PHP'
            Coroutine::set(['enable_preemptive_scheduler' => true]);
            $pool->options->maxSize = 2;
            [$switches, $shared, $last] = [0, 0, 0];
            SwooleRuntime::loop(function () use ($pool, &$switches, &$shared, &$last) {
                foreach (range(1, 2) as $number) {
                    // With a connection for each, only the scheduler makes them take turns.
                    Coroutine::create(function () use ($pool, $number, &$switches, &$shared, &$last) {
                        while ($switches < 10) {
                            $connection = $pool->getConnection();
                            $connection->calls = [$number];
                            [$switches, $last] = [$switches + ($last !== $number), $number];
                            $shared += $connection->calls !== [$number];
                            $connection->release();
                        }
                    });
                }
            });
            $held = [$pool->getConnection(), $pool->getConnection()];
            echo "$shared shared, {$pool->stats()->borrowed} of {$pool->totalCount()}";
            PHP));
    }
}
