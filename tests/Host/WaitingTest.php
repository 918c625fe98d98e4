<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\SingleStack;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\ManualScheduler;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Waiting\SwooleRuntime;

final class WaitingTest extends HostTestCase
{
    public function testWaitersAreServedInOrderOfArrival(): void
    {
        $holder = self::worker(1)->borrow();
        $line = [self::waiter(1), self::waiter(1), self::waiter(1)];

        foreach ($line as $next) {
            $holder->ask('$pool->dropConnection(array_pop($held));');
            self::assertSame(1, $next->answer());
            $holder = $next;
        }
        self::assertHost(['waits' => 3, 'timeouts' => 0]);
    }

    public function testAStoppedOrDeadWaiterHoldsUpNobody(): void
    {
        $holder = self::worker(1)->borrow();
        [$stopped, $dead, $last] = [self::waiter(1), self::waiter(1), self::waiter(1)];
        $stopped->signal(SIGSTOP);
        $dead->kill();

        $holder->ask('$pool->dropConnection(array_pop($held));');

        self::assertSame(1, $last->answer());
    }

    public function testSignalsRunWhileTheProcessIsBlocked(): void
    {
        [$this->kept[], $worker] = [self::worker(1)->borrow(), self::worker(1)];
        $worker->ask('pcntl_async_signals(true); pcntl_signal(SIGUSR1, fn () => throw new Exception("signalled"));');
        self::startWaiting($worker);

        $worker->signal(SIGUSR1);

        self::assertSame('Exception: signalled', $worker->answer());
        self::assertHost(['waiting' => 0, 'timeouts' => 0]);
    }

    public function testMaxWaitCountsTheWaitersOfTheHost(): void
    {
        $pool = $this->member(1, ['maxWait' => 1]);
        $this->kept[] = self::worker(1)->borrow();
        self::assertNoPlace($pool);
        $waiter = self::waiter(1);

        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...));
        self::assertHost(['rejected' => 1]);
    }

    public function testAWaiterTakesItsOwnPoolsConnectionIfThatComesFirst(): void
    {
        $loop = new ManualScheduler();
        $pool = $this->member(1, ['waitTimeout' => 50], new FiberStack($loop));
        $first = $pool->getConnection();
        $loop->spawn(static function () use ($pool, &$second): void {
            $second = $pool->getConnection();
        });
        $loop->spawn($first->release(...));

        self::assertSame(0, $loop->run());
        self::assertSame($first, $second);
        self::assertHost(['waits' => 1, 'created' => 1]);
    }

    public function testAWaitOutlastsThirtySecondsWhileTheHostHasPlaces(): void
    {
        $loop = new ManualScheduler();
        $pool = $this->member(5, ['waitTimeout' => -1, 'maxSize' => 1], new FiberStack($loop));
        $held = $pool->getConnection();
        // The slot comes free just as the waiters look whether it is the host that keeps them waiting.
        $loop->spawn(static fn () => [$loop->sleep(30), $pool->dropConnection($held)]);
        $loop->spawn(static fn () => $pool->getConnection()->release());
        $loop->spawn(static fn () => $pool->getConnection()->release());

        self::assertSame(0, $loop->run());
        self::assertHost(['borrows' => 3, 'timeouts' => 0]);
    }

    public function testAWaitEndsAfterThirtySecondsIfItHasBecomeOneForAPlace(): void
    {
        $loop = new ManualScheduler();
        $pool = $this->member(1, ['waitTimeout' => -1, 'maxSize' => 1], new FiberStack($loop));
        $this->kept[] = $pool->getConnection();
        $loop->spawn(static fn () => self::assertNoPlace($pool));
        $loop->spawn(static fn () => $pool->options->maxSize = 2);

        self::assertSame(0, $loop->run());
        self::assertEqualsWithDelta(30, $loop->now, 0.5);
    }

    public function testWithNoLoopAPoolYieldsAtItsNextReleaseOrMaintain(): void
    {
        $pool = $this->member(2);
        [$idle, $held] = self::borrow($pool, 2);
        $idle->release();
        $pool->maintain();
        self::assertCounts(1, 2, $pool);

        $first = self::waiter(2);
        self::assertCounts(1, 2, $pool);
        $pool->maintain();
        self::assertSame(1, $first->answer());

        $second = self::waiter(2);
        $held->release();
        self::assertSame(1, $second->answer());
        self::assertSame(['yielded' => 2], $pool->stats()->dropped);
    }

    public function testMinSizeTakesNothingWhileOthersWait(): void
    {
        $pool = $this->member(1, ['minSize' => 1]);
        $pool->init();
        $waiter = self::waiter(1);

        $pool->maintain();
        $pool->init();

        self::assertSame(1, $waiter->answer());
        self::assertSame([0, 1], [$pool->totalCount(), $pool->stats()->created]);
    }

    public function testAnEventLoopYieldsOnlyTheIdleConnectionsThatAreWaitedFor(): void
    {
        $loop = new ManualScheduler();
        $pool = $this->member(3, [], new FiberStack($loop));
        self::releaseAll(self::borrow($pool, 3));
        $waiter = self::waiter(3);

        Eventually::holds(static function () use ($loop, $pool): bool {
            $loop->spawn(static fn () => $loop->sleep(0.1));
            $loop->run();

            return $pool->totalCount() < 3;
        });

        self::assertSame(1, $waiter->answer());
        self::assertCounts(2, 2, $pool);
    }

    public function testABusyPoolGivesUpWhatIsAboveItsFairShareAndNoMore(): void
    {
        $pool = $this->member(5, [], new FiberStack(new ManualScheduler()));
        $held = self::borrow($pool, 4);
        $rival = self::worker(5)->borrow();

        self::startWaiting($rival);
        array_pop($held)->release();
        self::assertSame(2, $rival->answer());

        self::startWaiting($rival);
        array_pop($held)->release();
        self::assertCounts(1, 3, $pool);
    }

    public function testWithMoreWorkersThanPlacesEachGetsItsTurn(): void
    {
        $workers = array_map(static fn () => self::worker(1), range(1, 4));
        // Nobody stops before all have been served, so a starved one would time out.
        $served = $this->scratch->write('served', '');
        $work = <<<PHP
            \$pool->withConnection(fn () => file_put_contents('$served', '.', FILE_APPEND));
            while (file_get_contents('$served') !== '....') { \$pool->withConnection(fn () => usleep(200)); }
            \$pool->close();
            PHP;

        array_map(static fn (Worker $worker) => $worker->tell($work), $workers);

        self::assertSame([null, null, null, null], array_map(static fn (Worker $it) => $it->answer(), $workers));
        self::assertHost(['timeouts' => 0]);
    }

    public function testASingleStackKeepsItsSessionUntilMaintain(): void
    {
        $pool = $this->member(1, [], new SingleStack());
        $session = $pool->getConnection();
        $waiter = self::waiter(1);

        $session->release();
        self::assertSame($session, $pool->withConnection(static fn ($connection) => $connection));
        $pool->maintain();

        self::assertSame(1, $waiter->answer());
    }

    public function testHoldingAPlaceKeepsNoSwooleLoopAlive(): void
    {
        SwooleRuntime::skipIfMissing();

        self::assertPrints('1', $this->script(<<<'PHP'
            $pool = new ConnectionPool(['name' => 'main', 'hostMaxSize' => 1], new SwooleStack());
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            Swoole\Coroutine::set(['hook_flags' => 0]);
            pcntl_alarm(60);
            WindwalkerPool\Tests\Waiting\SwooleRuntime::loop(fn () => $pool->getConnection()->release());
            echo count($pool);
            PHP));
    }

    public function testHoldingAPlaceKeepsNoRevoltLoopAlive(): void
    {
        self::needsRevolt();

        self::assertPrints('1', $this->script(<<<'PHP'
            $pool = new ConnectionPool(['name' => 'main', 'hostMaxSize' => 1], new FiberStack());
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            pcntl_alarm(60);
            Revolt\EventLoop::queue(fn () => $pool->getConnection()->release());
            Revolt\EventLoop::run();
            echo count($pool);
            PHP, Process::UNFREED));
    }
}
