<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use Closure;
use DomainException;
use Error;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\Exception\ConnectionPoolException;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\ResettableConnection;
use WindwalkerPool\Tests\Support\ScratchConnection;
use WindwalkerPool\Tests\Support\TestCase;

final class ReleaseTest extends TestCase
{
    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testRepeatedReleasesStoreItOnce(Closure $stack): void
    {
        $pool = $this->pool(['maxSize' => 3], $stack());
        $connection = $pool->getConnection();

        $connection->release();
        $connection->release();
        $connection->release(true);
        $pool->release($connection);

        self::assertCounts(1, 1, $pool);
        self::assertSame(ConnectionState::INACTIVE, $connection->getState());
    }

    public function testOnlyAForcedReleaseIgnoresTheState(): void
    {
        $pool = $this->pool();
        $connection = $pool->getConnection();
        $connection->setState(ConnectionState::INACTIVE);

        $connection->release();
        self::assertCount(0, $pool);

        $connection->release(force: true);
        self::assertCount(1, $pool);
    }

    public function testMaxUsesAppliesAtRelease(): void
    {
        $pool = $this->pool(['maxUses' => 2]);
        $pool->getConnection()->release();
        $connection = $pool->getConnection();
        self::assertSame([], $connection->calls);

        $connection->release();

        self::assertCounts(0, 0, $pool);
        $record = "Connection reach max uses and disconnected: {$connection->getId()}";
        self::assertSame($record, end($this->log->messages['info']));
    }

    public function testAConnectionWhoseUsesCannotBeCountedFurtherIsDroppedWithoutMaxUses(): void
    {
        $pool = $this->pool();
        $connection = $pool->getConnection();
        (fn () => $this->currentUses = PHP_INT_MAX)->call($connection);

        $connection->release();

        self::assertCounts(0, 0, $pool);
    }

    public function testAnAbandonedConnectionIsDroppedByItsOwnRelease(): void
    {
        $pool = $this->pool();
        $connection = $pool->getConnection();
        $connection->setState(ConnectionState::ABANDONED);

        $connection->release();

        self::assertCounts(0, 0, $pool);
        self::assertSame(['disconnect'], $connection->calls);
    }

    public function testAReleaseIntoAFullStackDrops(): void
    {
        $pool = $this->pool(['maxSize' => 2]);
        $held = self::borrow($pool, 2);
        $pool->options->maxSize = 1;

        self::releaseAll($held);

        self::assertCounts(1, 1, $pool);
        self::assertSame(['stack_full' => 1], $pool->stats()->dropped);
    }

    public function testWhateverFollowsADropDoesNothing(): void
    {
        $pool = $this->pool();
        $pool->dropConnection($connection = $pool->getConnection());

        $pool->dropConnection($connection);
        $pool->release($connection);
        $connection->release(true);

        self::assertCounts(0, 0, $pool);
        self::assertSame([['disconnect'], ConnectionState::ABANDONED], [$connection->calls, $connection->getState()]);
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testDroppingAnIdleConnectionKeepsTheOthersInOrder(Closure $stack): void
    {
        $order = function (bool $drop) use ($stack): array {
            $pool = $this->pool(['maxSize' => 4], $stack());
            self::releaseAll($made = self::borrow($pool, 4));
            $drop && $pool->dropConnection($made[1]);
            self::assertCounts(4 - (int) $drop, 4 - (int) $drop, $pool);

            return array_map(static fn ($c) => array_search($c, $made, true), self::borrow($pool, count($pool)));
        };

        self::assertSame(array_values(array_diff($order(false), [1])), $order(true));
    }

    public function testAFailingDisconnectIsThrownOnlyFromDropConnection(): void
    {
        $pool = $this->pool(['maxSize' => 2, 'maxUses' => 1]);
        [$dropped, $wornOut] = self::borrow($pool, 2);
        $dropped->before = $wornOut->before = ['disconnect' => static fn () => throw new DomainException('stuck')];

        self::assertThrows(DomainException::class, static fn () => $pool->dropConnection($dropped));
        $wornOut->release();

        self::assertCounts(0, 0, $pool);
        self::assertSame(['Error while closing connection: stuck'], $this->log->messages['warning']);
    }

    public function testAnotherPoolsConnectionIsRefused(): void
    {
        foreach ([FakeConnection::class, ScratchConnection::class] as $class) {
            [$mine, $theirs] = [$this->pool(), $this->pool(builder: static fn () => new $class())];
            $connection = $theirs->getConnection();

            self::assertThrows(ConnectionPoolException::class, static fn () => $mine->release($connection), 'another');
            self::assertThrows(ConnectionPoolException::class, static fn () => $mine->dropConnection($connection));
            $connection->release();

            self::assertCounts(0, 0, $mine);
            self::assertCounts(1, 1, $theirs);
        }
    }

    public function testAConnectionWithNoPoolIsAdoptedWhileThereIsRoom(): void
    {
        $pool = $this->pool();

        $pool->release($adopted = new FakeConnection());
        self::assertSame($adopted, $pool->getConnection());
        $pool->release($extra = new FakeConnection());
        $adopted->release();

        self::assertCounts(1, 1, $pool);
        self::assertSame(['disconnect'], $extra->calls);
    }

    public function testAConnectionOutlivesItsPool(): void
    {
        $connection = $this->pool()->getConnection();
        $connection->release();
        $successor = $this->pool();

        $successor->release($connection);

        self::assertCounts(1, 1, $successor);
    }

    public function testACloneOfABorrowedConnectionNeverEntersThePool(): void
    {
        $pool = $this->pool(['maxSize' => 2]);
        $connection = $pool->getConnection();

        (clone $connection)->release();

        self::assertCounts(0, 1, $pool);
        self::assertSame([], $this->log->messages['warning']);
    }

    public function testOnlyABorrowersReleaseResets(): void
    {
        $pool = $this->pool(['maxUses' => 2], builder: static fn () => new ResettableConnection());
        $connection = $pool->createConnection();

        $pool->getConnection()->release();
        $pool->release($connection);
        $pool->getConnection()->release();

        self::assertSame(['reset', 'disconnect'], $connection->calls);
    }

    public function testAFailingResetIsLoggedAndDrops(): void
    {
        $pool = $this->pool(builder: static fn () => new ResettableConnection());
        $connection = $pool->getConnection();
        $connection->before['reset'] = static fn () => throw new DomainException('no rollback');

        $connection->release();

        self::assertSame(['reset_failed' => 1], $pool->stats()->dropped);
        self::assertSame(['Error while resetting connection: no rollback'], $this->log->messages['warning']);
    }

    public function testWithConnectionConnectsOnceAndReleases(): void
    {
        $pool = $this->pool();

        $connection = $pool->withConnection(static fn ($lent) => $lent);

        self::assertSame(ConnectionState::ACTIVE, $pool->withConnection(static fn ($lent) => $lent->getState()));
        self::assertSame(['connect'], $connection->calls);
        self::assertCounts(1, 1, $pool);
    }

    public function testWithConnectionDropsAndRethrowsTheFirstError(): void
    {
        $pool = $this->pool();
        $error = new Error();
        $work = static function ($connection) use ($error) {
            $connection->before['disconnect'] = static fn () => throw new DomainException();
            throw $error;
        };
        self::assertSame($error, self::assertThrows(Error::class, static fn () => $pool->withConnection($work)));
        self::assertCounts(0, 0, $pool);

        $pool->createConnection()->before['connect'] = static fn () => throw new DomainException();
        self::assertThrows(DomainException::class, static fn () => $pool->withConnection($work));
        self::assertCounts(0, 0, $pool);
    }

    public function testWithConnectionLeavesALaterLoanAlone(): void
    {
        $pool = $this->pool();

        $again = $pool->withConnection(static function ($connection) use ($pool) {
            $connection->release();

            return $pool->getConnection();
        });

        self::assertSame(ConnectionState::ACTIVE, $again->getState());
        self::assertCounts(0, 1, $pool);
    }
}
