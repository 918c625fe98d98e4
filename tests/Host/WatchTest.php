<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Waiting\SwooleRuntime;

/** On Swoole a pool watches for other workers exactly as long as the event loop has other work. */
final class WatchTest extends HostTestCase
{
    private const POOL = <<<'PHP'
        use WindwalkerPool\Tests\Waiting\SwooleRuntime;
        $options = ['name' => 'main', 'hostMaxSize' => 1, 'minSize' => 0, 'waitTimeout' => 20];
        ($pool = new ConnectionPool($options, new SwooleStack()))->setConnectionBuilder(fn () => new FakeConnection());
        pcntl_alarm(40);
        PHP;

    protected function setUp(): void
    {
        parent::setUp();
        SwooleRuntime::skipIfMissing();
    }

    public function testADaemonThatHasWaitedForASignalEndsAndItsNextLoopWatchesAgain(): void
    {
        self::assertPrints('1 0', $this->script(self::POOL . <<<'PHP'
            SwooleRuntime::loop(function () use ($pool) {
                $pool->withConnection(fn () => null);
                Swoole\Timer::after(100, fn () => posix_kill(getmypid(), SIGUSR1));
                Swoole\Coroutine\System::waitSignal(SIGUSR1);
            });
            echo count($pool);
            $parent = getmypid();
            if (pcntl_fork() === 0) {
                usleep(200_000);
                exit($pool->withConnection(fn () => posix_kill($parent, SIGUSR1) ? 0 : 1));
            }
            SwooleRuntime::loop(function () use ($pool) {
                $pool->withConnection(fn () => null);
                Swoole\Coroutine\System::waitSignal(SIGUSR1);
            });
            echo ' ', count($pool);
            PHP, Process::UNFREED));
    }

    public function testTheLoopEndsWithItsWorkAndKeepsTheApplicationsCallbackForTheEndOfEachTurn(): void
    {
        self::assertPrints('called, 1 idle', $this->script(self::POOL . <<<'PHP'
            SwooleRuntime::loop(function () use ($pool) {
                $turns = 0;
                Swoole\Event::cycle(function () use (&$turns) { $turns++; });
                $pool->withConnection(fn () => null);
                SwooleRuntime::nap(0.3);
                $turns = 0;
                array_map(SwooleRuntime::nap(...), [0.01, 0.01]);
                echo $turns > 0 ? 'called' : 'lost';
            });
            echo ', ', count($pool), ' idle';
            PHP, Process::UNFREED));
    }

    public function testSeveralPoolsAllWatchAndDoNotKeepEachOthersLoopAlive(): void
    {
        self::assertPrints('0 0 1 1', $this->script(self::POOL . <<<'PHP'
            $pools = array_map(function ($name) use ($options) {
                $pool = new ConnectionPool(compact('name') + $options, new SwooleStack());
                $pool->setConnectionBuilder(fn () => new FakeConnection());
                return $pool;
            }, ['a', 'b', 'c', 'd']);
            $parent = getmypid();
            if (pcntl_fork() === 0) {
                usleep(300_000);
                array_map(fn ($pool) => $pool->withConnection(fn () => null), [$pools[0], $pools[1]]);
                exit(posix_kill($parent, SIGUSR1) ? 0 : 1);
            }
            SwooleRuntime::loop(function () use ($pools) {
                foreach ($pools as $pool) {
                    $pool->withConnection(fn () => null);
                    SwooleRuntime::nap(0.013);
                }
                Swoole\Coroutine\System::waitSignal(SIGUSR1);
            });
            echo implode(' ', array_map(count(...), $pools));
            PHP, Process::UNFREED));
    }

    public function testAPoolGivesItsPlaceToAnotherOfItsProcessInALaterLoop(): void
    {
        self::assertPrints('0 1', $this->script(self::POOL . <<<'PHP'
            $other = new ConnectionPool($options, new SwooleStack());
            $other->setConnectionBuilder(fn () => new FakeConnection());
            SwooleRuntime::loop(fn () => $pool->withConnection(fn () => null));
            SwooleRuntime::loop(fn () => $other->withConnection(fn () => null));
            echo count($pool), ' ', count($other);
            PHP, Process::UNFREED));
    }

    public function testTheWatchOutlivesCancelledCoroutinesAndClearedTimers(): void
    {
        self::assertPrints('0', $this->script(self::POOL . <<<'PHP'
            $parent = getmypid();
            if (pcntl_fork() === 0) {
                usleep(300_000);
                exit($pool->withConnection(fn () => posix_kill($parent, SIGUSR1) ? 0 : 1));
            }
            SwooleRuntime::loop(function () use ($pool) {
                $pool->withConnection(fn () => null);
                Swoole\Coroutine::create(fn () => [SwooleRuntime::nap(30), Swoole\Timer::clearAll()]);
                $others = array_diff([...Swoole\Coroutine::list()], [Swoole\Coroutine::getCid()]);
                array_map(Swoole\Coroutine::cancel(...), $others);
                Swoole\Coroutine\System::waitSignal(SIGUSR1);
            });
            echo count($pool);
            PHP, Process::UNFREED));
    }

    public function testAWorkerThatCancelsEveryCoroutineAsItStopsEndsByItself(): void
    {
        self::assertPrints('stopped', $this->script(self::POOL . <<<'PHP'
            $server = new Swoole\Server('127.0.0.1', 0, 2);
            $server->set(['worker_num' => 1, 'max_wait_time' => 20, 'reload_async' => true, 'log_level' => 4]);
            $server->on('receive', fn () => null);
            $server->on('workerStart', function () use ($server, $pool) {
                $pool->withConnection(fn () => SwooleRuntime::nap(0.2));
                Swoole\Timer::after(100, fn () => null);
                $server->shutdown();
            });
            $server->on('workerExit', fn () => array_map(Swoole\Coroutine::cancel(...), [...Swoole\Coroutine::list()]));
            $server->on('workerStop', fn () => print 'stopped');
            $server->start();
            PHP, Process::UNFREED));
    }

    public function testInitTakesNoPlaceWhereNoLoopWouldGiveItUp(): void
    {
        self::assertPrints('0 1', $this->script(self::POOL . <<<'PHP'
            $pool->init();
            echo count($pool);
            SwooleRuntime::loop($pool->init(...));
            echo ' ', count($pool);
            PHP, Process::UNFREED));
    }
}
