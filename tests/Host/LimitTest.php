<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use DomainException;
use ValueError;
use Windwalker\Pool\Exception\ConnectionPoolException;
use WindwalkerPool\Tests\Support\FakeConnection;

final class LimitTest extends HostTestCase
{
    public function testSharingNeedsAName(): void
    {
        foreach ([['hostWide' => true], ['hostMaxSize' => 1], ['hostWide' => true, 'name' => ' ']] as $options) {
            self::assertThrows(ValueError::class, fn () => $this->pool($options), 'name');
        }
    }

    public function testALocalPoolLeavesNoTrace(): void
    {
        $this->pool(['name' => 'main'])->getConnection();

        self::assertDirectoryDoesNotExist($this->folder);
    }

    public function testPoolsOfOneNameShareTheLimitAndOthersDoNot(): void
    {
        $worker = self::worker(3)->borrow();
        [$one, $two, $other] = [$this->member(3), $this->member(3), $this->member(3, ['name' => 'other'])];
        $this->kept = [$one->getConnection(), $two->getConnection(), ...self::borrow($other, 3)];

        array_map(self::assertNoPlace(...), [$one, $two, $other]);
        self::assertHost(['total' => 3, 'timeouts' => 2]);
    }

    public function testMaxSizeStillLimitsEachPool(): void
    {
        $pool = $this->member(5, ['maxSize' => 2]);
        $held = self::borrow($pool, 2);

        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...));
        self::assertHost(['total' => 2, 'waits' => 0]);
    }

    public function testAPlaceIsHeldFromBeforeTheBuilderUntilAfterTheDisconnect(): void
    {
        [$pool, $rival] = [$this->member(1), $this->member(1)];
        $try = static fn () => self::assertNoPlace($rival);
        $pool->setConnectionBuilder(static function () use ($try): FakeConnection {
            $try();
            $connection = new FakeConnection();
            $connection->before['disconnect'] = $try;

            return $connection;
        });

        $pool->dropConnection($pool->getConnection());

        $held = $rival->getConnection();
        self::assertHost(['rejected' => 2, 'total' => 1]);
    }

    public function testAFailedBuildAndAPoolsEndGiveThePlaceBack(): void
    {
        [$failing, $ending] = [$this->member(1), $this->member(1)];
        $failing->setConnectionBuilder(static fn () => throw new DomainException());

        self::assertThrows(DomainException::class, $failing->getConnection(...));
        $ending->getConnection()->release();
        unset($ending);

        self::assertSame(1, self::worker(1)->startBorrowing()->answer());
    }

    public function testAConnectionThatOutlivesItsPoolKeepsItsPlace(): void
    {
        [$orphan, $rival] = [$this->member(1)->getConnection(), $this->member(1)];

        self::assertNoPlace($rival);
        unset($orphan);
        self::assertInstanceOf(FakeConnection::class, $rival->getConnection());
    }

    public function testEachPoolObeysItsOwnLimitAsItIsNow(): void
    {
        [$old, $new] = [$this->member(1), $this->member(2)];
        $held = [$old->getConnection(), $new->getConnection()];
        self::assertNoPlace($old);

        $old->options->hostMaxSize = 3;
        $held[] = $old->getConnection();

        self::assertNoPlace($new);
        self::assertHost(['total' => 3]);
    }

    public function testInitTakesWhatIsFreeAndNeverWaits(): void
    {
        $worker = self::worker(3)->borrow();
        $pool = $this->member(3, ['minSize' => 5]);

        $pool->init();
        $pool->maintain();

        self::assertHost(['total' => 3, 'idle' => 2, 'waits' => 0]);
    }

    public function testAKilledHoldersPlaceGoesToAWaiter(): void
    {
        $holder = self::worker(1)->borrow();
        $waiter = self::waiter(1);

        $holder->kill();

        self::assertSame(1, $waiter->answer());
    }

    public function testAStoppedHolderKeepsItsOwnPlaceAndNoOther(): void
    {
        $holder = self::worker(2)->borrow();
        $holder->signal(SIGSTOP);
        $pool = $this->member(2);

        $held = $pool->getConnection();

        self::assertNoPlace($pool);
    }

    public function testTheLimitIsAtMost65535(): void
    {
        $pool = $this->member(65_535);

        self::assertHost(['maxSize' => 65_535]);
        self::assertThrows(ValueError::class, fn () => $this->member(65_536), 'hostMaxSize');
    }

    public function testANameHasAtMost4096Pools(): void
    {
        $worker = self::worker(1);

        $refusal = $worker->ask('while (count($held) < 5000) { $held[] = $newPool(); }');

        self::assertStringContainsString('at most 4096', $refusal);
        self::assertSame(4095, $worker->ask('return count($held);'));
        self::assertNull($worker->ask('array_pop($held); $newPool();'));
    }

    public function testAProcessHasAtMost1024Names(): void
    {
        $worker = self::worker(1);
        self::skipUnless($worker->ask('return posix_setrlimit(POSIX_RLIMIT_NOFILE, 2048, 2048);'), 'Too few files');

        $refusal = $worker->ask('while (count($held) < 2000) { $held[] = $newPool(["name" => "n" . count($held)]); }');

        self::assertStringContainsString('at most 1024 names', $refusal);
        self::assertSame(1023, $worker->ask('return count($held);'));
    }
}
