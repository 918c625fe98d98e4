<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Swoole\Coroutine;
use Windwalker\Pool\Exception\ConnectionPoolException;
use WindwalkerPool\Tests\Support\Process;

class SwooleTest extends WaitingCases
{
    protected const STACK_SOURCE = 'new SwooleStack(1)';

    protected function runtime(): Runtime
    {
        SwooleRuntime::skipIfMissing();

        return new SwooleRuntime();
    }

    public function testOnlyWaitingNeedsACoroutine(): void
    {
        $pool = $this->pool(['maxSize' => 3], $this->stack);
        $this->inLoop($pool->init(...));

        $held = self::borrow($pool, 3);
        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...), 'needs a coroutine');
        self::releaseAll($held);

        $this->inLoop(static fn () => self::assertSame($held, self::borrow($pool, 3), 'First in, first out'));
        self::releaseAll($held);
        self::assertSame(3, $pool->close());
    }

    public function testACancellationBetweenTheGrantAndTheWakeUpLosesNothing(): void
    {
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $tasks = array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b']);
            $held->release();
            Coroutine::cancel($tasks[0]);
        });

        self::assertSame(['a: The wait for a connection was cancelled.', 'b'], $this->events);
    }

    public function testWakingWorksWhenCallbacksGetNoCoroutine(): void
    {
        self::assertPrints('served', $this->script(<<<'PHP'
            SwooleRuntime::isOpenSwoole()
                ? OpenSwoole\Util::setAio(['enable_coroutine' => false])
                : swoole_async_set(['enable_coroutine' => false]);
            $held = $pool->getConnection();
            Swoole\Coroutine::create(fn () => print $pool->getConnection() === $held ? 'served' : 'built');
            $held->release();
            Swoole\Event::wait();
            PHP));
    }

    public function testWakingGoesOnAfterSwooleRanOutOfCoroutines(): void
    {
        self::assertPrints('first second ', $this->script(<<<'PHP'
            error_reporting(E_ERROR);
            Swoole\Coroutine::set(['max_coroutine' => 3, 'log_level' => SWOOLE_LOG_ERROR]);
            $borrow = fn ($name) => $pool->withConnection(fn () => print "$name ");
            SwooleRuntime::loop(function () use ($pool, $borrow) {
                $held = $pool->getConnection();
                Swoole\Coroutine::create($borrow, 'first');
                Swoole\Coroutine::create(fn () => SwooleRuntime::nap(0.01));
                $held->release();
                SwooleRuntime::nap(0.05);
                $borrow('second');
            });
            PHP));
    }

    public function testAPoolThatLivesUntilShutdownClosesItsConnections(): void
    {
        self::assertPrints('closed', $this->script(<<<'PHP'
            SwooleRuntime::loop(function () use ($pool) {
                $pool->createConnection()->before['disconnect'] = fn () => print 'closed';
            });
            $cycle = [$pool, &$cycle];
            PHP));
    }

    public function testAWaiterThatNeverWakesHarmsNothingAtShutdown(): void
    {
        self::assertPrints('end', $this->script(<<<'PHP'
            Swoole\Coroutine::set(['log_level' => SWOOLE_LOG_ERROR]);
            $held = $pool->getConnection();
            SwooleRuntime::loop(fn () => $pool->getConnection());
            echo 'end';
            $releaser = new class ($held) {
                public function __construct(private $held) {}
                public function __destruct() { $this->held->release(); }
            };
            PHP));
    }

    protected function script(string $code): Process
    {
        return Process::code('$pool = new ConnectionPool([], ' . static::STACK_SOURCE . ');' . <<<'PHP'
            use WindwalkerPool\Tests\Waiting\SwooleRuntime;
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            Swoole\Coroutine::set(['hook_flags' => 0, 'enable_deadlock_check' => false]);
            PHP . $code);
    }
}
