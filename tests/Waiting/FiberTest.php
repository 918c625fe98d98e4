<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use WindwalkerPool\Tests\Support\Process;

final class FiberTest extends WaitingCases
{
    protected function runtime(): Runtime
    {
        return new ManualRuntime();
    }

    public function testAFiberThatIsDestroyedAfterItsGrantPassesItOn(): void
    {
        $pool = $this->pool(['waitTimeout' => 60], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $doomed = $this->runtime->spawn($pool->getConnection(...));
            $this->until(fn () => $this->stack->waitingCount() === 1);
            $this->queue($pool, 'next');
            $held->release();
            $this->runtime->scheduler->forget($doomed);
        });

        self::assertSame(['next'], $this->events);
        self::assertLessThan(60, $this->runtime->scheduler->now, 'No timer was left to run');
    }

    public function testAFiberThatCannotBeResumedDoesNotHoldUpTheNext(): void
    {
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $lost = $this->runtime->spawn($pool->getConnection(...));
            $this->until(fn () => $this->stack->waitingCount() === 1);
            $this->queue($pool, 'next');
            $fiber = $this->runtime->scheduler->forget($lost);
            $held->release();

            $this->until(fn () => $this->events === ['next']);
            self::assertTrue($fiber->isSuspended());
        });
    }

    public function testAWakeUpFromOutsideIsACancellation(): void
    {
        $pool = $this->pool([], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->runtime->scheduler->resume((object) ['id' => $this->queue($pool, 'a')]);
            $this->until(fn () => $this->events !== []);
            $held->release();
        });

        self::assertSame(['a: The wait for a connection was cancelled.'], $this->events);
    }

    public function testAWaiterThatIsStillSuspendedAtTheEndHarmsNothing(): void
    {
        self::assertPrints('end', Process::code(<<<'PHP'
            $loop = new WindwalkerPool\Tests\Support\ManualScheduler();
            $pool = new ConnectionPool([], new FiberStack($loop));
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            $held = $pool->getConnection();
            $loop->spawn($pool->getConnection(...));
            $loop->spawn($pool->getConnection(...));
            $loop->run();
            echo 'end';
            PHP));
    }
}
