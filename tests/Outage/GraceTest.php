<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Outage;

use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use RuntimeException;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\SingleStack;

final class GraceTest extends OutageTestCase
{
    private const GRACE = ['breakerThreshold' => 1, 'outageGrace' => self::LONG];

    public static function stacksThatCannotWait(): array
    {
        return ['PhpStack' => [PhpStack::class], 'SingleStack' => [SingleStack::class]];
    }

    /** @dataProvider stacksThatCannotWait */
    #[DataProvider('stacksThatCannotWait')]
    public function testAStackThatCannotWaitSleepsUntilAProbeWorks(string $stack): void
    {
        $onConnect = fn () => $this->database->count('connect') > 2 || throw new DomainException();
        $pool = $this->connecting(self::GRACE + compact('onConnect'), new $stack());

        self::assertTrue($pool->getConnection()->isConnected());
        self::assertStats(['createFailures' => 2, 'waits' => 1, 'waiting' => 0, 'breakerOpen' => false], $pool);
    }

    /** @dataProvider stacksThatCannotWait */
    #[DataProvider('stacksThatCannotWait')]
    public function testWaitTimeoutEndsASleep(string $stack): void
    {
        $pool = $this->connecting(self::GRACE + ['waitTimeout' => self::SHORT], new $stack());
        $this->database->fail('connect');

        self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...));
        self::assertStats(['timeouts' => 1, 'waiting' => 0], $pool);
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testNobodyFailsInAShortOutage(string $loop): void
    {
        $this->on($loop);
        $pool = $this->connecting(self::GRACE);
        $this->inLoop(function () use ($pool) {
            $this->database->fail('connect');
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b', 'c']);
            self::assertSame([], $this->events);

            $this->database->mend();
            $this->until(fn () => count($this->events) === 3);
        });

        self::assertSame(['a', 'b', 'c'], $this->events);
        self::assertStats(['total' => 1, 'borrows' => 3, 'breakerOpen' => false], $pool);
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testWaitTimeoutEndsAWait(string $loop): void
    {
        $this->on($loop);
        $pool = $this->connecting(self::GRACE + ['waitTimeout' => self::SHORT]);
        $this->inLoop(function () use ($pool) {
            $this->database->fail('connect');

            self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...));
            self::assertStats(['timeouts' => 1, 'waiting' => 0], $pool);
        });
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testItsEndFailsTheWaitersAndLaterCallersDoNotWait(string $loop): void
    {
        $this->on($loop);
        $pool = $this->connecting(['outageGrace' => 2 * self::SHORT] + self::GRACE);
        $this->inLoop(function () use ($pool) {
            $this->database->fail('connect', new RuntimeException('refused'));
            array_map(fn ($name) => $this->queue($pool, $name), ['a', 'b']);
            $this->until(fn () => count($this->events) === 2);
            $waits = $pool->stats()->waits;

            $this->refusalOf($pool);

            self::assertCount(2, preg_grep('/unavailable|refused/', $this->events));
            self::assertStats(['waits' => $waits, 'timeouts' => 0], $pool);
        });
    }

    /** @dataProvider runtimes */
    #[DataProvider('runtimes')]
    public function testShutdownFailsThoseWhoWaitForRecovery(string $loop): void
    {
        $this->on($loop);
        $pool = $this->connecting(self::GRACE);
        $this->inLoop(function () use ($pool) {
            $this->database->fail('connect');
            $this->queue($pool, 'a');
            $pool->shutdown();
        });

        self::assertSame(['a: The pool is shut down.'], $this->events);
    }

    public function testInitNeitherWaitsNorThrowsAndFillsThePoolLater(): void
    {
        $pool = $this->connecting(self::GRACE + ['maxSize' => 3]);
        $this->database->fail('connect');
        $pool->init();
        self::assertStats(['total' => 0, 'createFailures' => 1, 'waits' => 0], $pool);

        $this->database->mend();
        $pool->retireAll();
        $pool->init();
        self::assertStats(['idle' => 3], $pool);
    }

    public function testWithoutABreakerItIsOnlyAWarning(): void
    {
        $pool = $this->connecting(['outageGrace' => self::LONG]);
        $this->database->fail('connect');

        self::assertThrows(DomainException::class, $pool->getConnection(...));
        self::assertCount(1, preg_grep('/outageGrace.*breakerThreshold/', $this->log->messages['warning']));
    }
}
