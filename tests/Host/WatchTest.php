<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use WindwalkerPool\Tests\Support\Process;

/** On Swoole a pool watches for other workers exactly as long as the event loop has other work. */
final class WatchTest extends HostTestCase
{
    private const POOL = <<<'PHP'
        $options = ['name' => 'main', 'hostMaxSize' => 1, 'minSize' => 0, 'waitTimeout' => 20];
        ($pool = new ConnectionPool($options, new SwooleStack()))->setConnectionBuilder(fn () => new FakeConnection());
        pcntl_alarm(40);
        PHP;

    protected function setUp(): void
    {
        parent::setUp();
        self::needsSwoole();
    }

    public function testADaemonThatHasWaitedForASignalEndsAndItsNextLoopWatchesAgain(): void
    {
        self::assertPrints('1 0', $this->script(self::POOL . <<<'PHP'
            Swoole\Coroutine\run(function () use ($pool) {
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
            Swoole\Coroutine\run(function () use ($pool) {
                $pool->withConnection(fn () => null);
                Swoole\Coroutine\System::waitSignal(SIGUSR1);
            });
            echo ' ', count($pool);
            PHP, Process::UNFREED));
    }

    public function testInitTakesNoPlaceWhereNoLoopWouldGiveItUp(): void
    {
        self::assertPrints('0 1', $this->script(self::POOL . <<<'PHP'
            $pool->init();
            echo count($pool);
            Swoole\Coroutine\run($pool->init(...));
            echo ' ', count($pool);
            PHP, Process::UNFREED));
    }
}
