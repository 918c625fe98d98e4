<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use ArrayObject;
use Closure;
use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\Lease;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\ResettableConnection;
use WindwalkerPool\Tests\Support\ScratchConnection;
use WindwalkerPool\Tests\Support\TestCase;

final class OnResetTest extends TestCase
{
    public static function note(FakeConnection $connection): void
    {
        $connection->calls[] = 'onReset';
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testItFollowsResetAtEachReturnAndAtNothingElse(Closure $stack): void
    {
        $options = ['on_reset' => [self::class, 'note'], 'heartbeat' => 'intervals'];
        $pool = $this->pool($options, $stack(), static fn () => new ResettableConnection());
        $connection = $pool->createConnection();
        $pool->maintain();

        $pool->getConnection()->release();
        $connection->release();
        Lease::from($pool)->release();
        Lease::from($pool)->drop();

        self::assertSame(['ping', 'reset', 'onReset', 'connect', 'reset', 'onReset', 'disconnect'], $connection->calls);
    }

    public function testItIsLive(): void
    {
        $pool = $this->pool();
        foreach ([null, self::note(...), null] as $pool->options->onReset) {
            ($connection = $pool->getConnection())->release();
        }

        self::assertSame(['onReset'], $connection->calls);
    }

    public function testItGetsAConnectionFromScratch(): void
    {
        $seen = new ArrayObject();
        $pool = $this->pool(['onReset' => $seen->append(...)], builder: static fn () => new ScratchConnection());

        ($connection = $pool->getConnection())->release();

        self::assertSame([$connection], $seen->getArrayCopy());
    }

    public function testAThrowIsLoggedAndDrops(): void
    {
        $pool = $this->pool(['onReset' => static fn () => throw new DomainException('still locked')]);

        self::assertSame('result', $pool->withConnection(static fn () => 'result'));
        self::assertSame(['Error while resetting connection: still locked'], $this->log->messages['warning']);
        self::assertSame([0, ['reset_failed' => 1]], [$pool->totalCount(), $pool->stats()->dropped]);
    }

    public function testItIsSkippedAfterAFailedReset(): void
    {
        $pool = $this->pool(['onReset' => self::note(...)], builder: static fn () => new ResettableConnection());
        $connection = $pool->getConnection();
        $connection->before['reset'] = static fn () => throw new DomainException();

        $connection->release();

        self::assertSame(['reset', 'disconnect'], $connection->calls);
    }

    /** @dataProvider stacks */
    #[DataProvider('stacks')]
    public function testItMayReleaseOrDropTheConnectionItself(Closure $stack): void
    {
        foreach (['release' => 1, 'dropConnection' => 0] as $method => $left) {
            $pool = $this->pool([], $stack());
            $pool->options->onReset = $pool->$method(...);

            ($connection = $pool->getConnection())->release();

            self::assertCounts($left, $left, $pool);
            self::assertSame(1 - $left, $connection->count('disconnect'));
            $pool->options->onReset = null;
        }
    }
}
