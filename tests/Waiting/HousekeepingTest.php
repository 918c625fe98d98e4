<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\Lease;
use WindwalkerPool\Tests\Support\FakeConnection;

/** Housekeeping goes on, whatever one connection or one call does. */
final class HousekeepingTest extends LoopTestCase
{
    private bool $isStuck = false;

    private function stick(): void
    {
        $this->isStuck = true;
        $this->until(fn () => !$this->isStuck);
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testAPassThatHangsInOneConnectionHoldsUpNoOther(string $loop): void
    {
        foreach (['ping' => 0, 'disconnect' => 100] as $call => $age) {
            $this->on($loop);
            $this->log->messages['warning'] = [];
            $options = ['maxSize' => 4, 'minSize' => 4, 'heartbeat' => 'intervals', 'leakTimeout' => 10];
            $pool = $this->pool($options, $this->stack);
            $this->inLoop(function () use ($pool, $call, $age) {
                [$hung, $dead, $sound, $held] = self::borrow($pool, 4);
                $hung->backdate($age)->before[$call] = $this->stick(...);
                self::releaseAll([$hung, $dead, $sound]);
                $this->spawn($pool->maintain(...));
                $this->until(fn () => $this->isStuck);

                $dead->healthy = false;
                $held->backdate(20);
                $pool->maintain();
                $seen = [$hung->calls, $dead->calls, $sound->calls, $pool->stats()->created];
                [$lent, $hung->before, $this->isStuck] = [self::borrow($pool, 2), [], false];

                self::assertSame([[$call], ['ping', 'disconnect'], ['ping'], 5], $seen, $call);
                self::assertNotContains($hung, $lent);
                self::assertStringContainsString('leak detected', implode($this->log->messages['warning']));
                self::releaseAll([$held, ...$lent]);
            });
        }
    }

    public function testTheTimerTicksOnPastAHungPing(): void
    {
        $this->on('Fibers');
        $pool = $this->pool(['maxSize' => 2, 'heartbeat' => 'intervals', 'timerInterval' => 1], $this->stack);
        $this->inLoop(function () use ($pool) {
            [$hung, $sound] = [$pool->createConnection(), $pool->createConnection()];
            $hung->before['ping'] = fn () => $this->runtime->sleep(60);
            $pool->init();
            $this->runtime->sleep(4.5);

            self::assertSame([1, 3], [$hung->count('ping'), $sound->count('ping')]);
            $pool->shutdown();
        });
    }

    public function testTheTimerOfAFailedInitFillsThePool(): void
    {
        foreach (['Fibers', 'Fibers, overridden'] as $loop) {
            $this->on($loop);
            $options = ['maxSize' => 3, 'minSize' => 2, 'timerInterval' => 1];
            $pool = $this->pool($options, $this->stack, static fn () => throw new DomainException());
            $this->inLoop(function () use ($pool) {
                self::assertThrows(DomainException::class, $pool->init(...));
                self::assertThrows(DomainException::class, $pool->init(...));
                $this->runtime->sleep(1.5);
                self::assertCount(1, $this->log->messages['warning'], 'One timer has ticked once');

                $pool->setConnectionBuilder(static fn () => new FakeConnection());
                $this->runtime->sleep(1);
                self::assertCounts(2, 2, $pool);
                $pool->shutdown();
            });
            $this->log->messages['warning'] = [];

            self::assertSame([], $this->runtime->scheduler->timers);
        }
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testALoweredMaxSizeIsReachedWithCallersWaiting(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['maxSize' => 4], $this->stack);
        $this->inLoop(function () use ($pool) {
            $held = self::borrow($pool, 4);
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b']);
            $pool->options->maxSize = 1;
            self::releaseAll($held);
            $this->until(fn () => count($this->events) === 2);
            $pool->maintain();

            self::assertSame(['a', 'b'], $this->events);
            self::assertCounts(1, 1, $pool);
        });
    }

    /** @dataProvider waitingStacks */
    #[DataProvider('waitingStacks')]
    public function testAFailedBuildFallsBackOnAConnectionThatCameBackMeanwhile(string $loop): void
    {
        $this->on($loop);
        $pool = $this->pool(['maxSize' => 2], $this->stack);
        $this->inLoop(function () use ($pool) {
            $lease = Lease::from($pool);
            $sound = $lease->connection();
            $pool->setConnectionBuilder(function () use ($lease) {
                $this->spawn($lease->release(...));
                $this->pause();
                throw new DomainException('too many sessions');
            });

            self::assertSame($sound, $pool->withConnection(static fn ($connection) => $connection));
            self::assertSame(1, $pool->stats()->createFailures);
        });
    }
}
