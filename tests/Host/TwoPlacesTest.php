<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use Windwalker\Pool\Exception\WaitTimeoutException;

/** Blocking workers that hold a place and wait for another. */
final class TwoPlacesTest extends HostTestCase
{
    public function testTheyGoBeforeAWorkerThatHoldsNone(): void
    {
        [$holder, $other] = [self::worker(2)->borrow(), self::worker(2)->borrow()];
        $this->kept[] = self::waiter(2);
        self::startWaiting($holder);
        // It says what it holds in its first look.
        usleep(50_000);

        $other->ask('$pool->dropConnection(array_pop($held));');

        self::assertSame(2, $holder->answer());
    }

    public function testTheLastOfADeadlockIsRefusedAndThenRoomIsKept(): void
    {
        [$first, $last] = [self::worker(2)->borrow(), self::worker(2)->borrow()];
        self::startWaiting($first);

        self::assertStringContainsString('nested', $last->ask('$newPool()->getConnection();'));
        $last->kill();
        self::assertSame(2, $first->answer());
        $first->ask('$pool->dropConnection(array_pop($held));');
        self::assertNoPlace($this->member(2));
        self::assertSame(2, $first->startBorrowing()->answer());
    }

    public function testAWorkerThatNeedsMoreThanTheLimitIsRefusedAtOnceAndNoRoomIsKept(): void
    {
        $pool = $this->member(2, ['waitTimeout' => 600]);
        $held = self::borrow($pool, 2);

        self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...), 'nested');
        $pool->dropConnection(array_pop($held));
        self::assertSame(1, self::worker(2)->startBorrowing()->answer());
        self::releaseAll($held);
    }

    public function testATimeOutNamesThePoolItsLimitAndWhoHasThePlaces(): void
    {
        $id = ($this->kept[] = self::worker(2)->borrow()->borrow())->ask('return getmypid();');

        self::assertNoPlace($this->member(2));

        [$warning] = $this->log->messages['warning'];
        self::assertStringEndsWith("\"main\", whose limit is 2. Of the processes, $id has 2.", $warning);
        self::assertSame([$id => 2], $this->log->contexts[0]['processes']);
    }
}
