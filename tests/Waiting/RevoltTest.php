<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use WindwalkerPool\Tests\Support\Process;

final class RevoltTest extends WaitingCases
{
    protected function runtime(): Runtime
    {
        self::needsRevolt();

        return new RevoltRuntime();
    }

    public function testTheMainContextCanWaitAndTheTimerLetsTheLoopEnd(): void
    {
        self::assertPrints('waited, ended', Process::code(<<<'PHP'
            $pool = new ConnectionPool(['timerInterval' => 1], new FiberStack());
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            $pool->init();
            $held = $pool->getConnection();
            Revolt\EventLoop::delay(0.01, fn () => $held->release());
            echo $pool->getConnection() === $held ? 'waited' : 'built';
            Revolt\EventLoop::run();
            echo ', ended';
            PHP, env: Process::UNFREED));
    }
}
