<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use ArrayObject;
use DomainException;
use Psr\Log\NullLogger;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\ConnectionPoolException;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\RecordingLogger;
use WindwalkerPool\Tests\Support\ScratchConnection;
use WindwalkerPool\Tests\Support\TestCase;

final class LeakTest extends TestCase
{
    private static function loud(): FakeConnection
    {
        $connection = new FakeConnection();
        $connection->leakWarning = true;

        return $connection;
    }

    public function testWithNoLoggerALeakIsAWarningThatNamesTheLine(): void
    {
        $pool = $this->pool(builder: self::loud(...))->setLogger(new NullLogger());
        $id = $pool->createConnection()->getId();

        [$warnings, $line] = [self::errorsFrom(static fn () => $pool->getConnection()), __LINE__];

        $sentence = "Connection ID: $id in pool: Windwalker\\Pool\\ConnectionPool was not released but destruct.";
        self::assertSame(["$sentence Borrowed at " . __FILE__ . ":$line"], $warnings);
        self::assertCounts(0, 1, $pool);
        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...));
    }

    public function testEitherFlagSilencesTheWarning(): void
    {
        $pool = $this->pool(['maxSize' => 2], builder: self::loud(...))->setLogger(new NullLogger());

        self::assertSame([], self::errorsFrom(static function () use ($pool) {
            $pool->getConnection()->leakWarning = false;
            $pool->getConnection()->leakProtect = false;
        }));
    }

    public function testThePoolsLoggerGetsTheReportWhateverTheFlagSays(): void
    {
        $pool = $this->pool();
        [$connection, $line] = [$pool->getConnection(), __LINE__];
        $connection->leakWarning = false;
        [$id, $time] = [$connection->getId(), $connection->getLastTime()];

        unset($connection);

        self::assertSame([[
            'connection_id' => $id,
            'connection' => FakeConnection::class,
            'pool' => ConnectionPool::class,
            'last_time' => $time,
            'last_used_at' => date('Y-m-d H:i:s', $time),
            'uses' => 1,
            'borrowed_at' => [__FILE__ . ":$line"],
        ]], $this->log->contexts);
        self::assertStringEndsWith('was not released but destruct.', $this->log->messages['warning'][0]);
    }

    public function testTheConnectionsOwnLoggerComesFirst(): void
    {
        $pool = $this->pool();

        $pool->getConnection()->logger = $own = new RecordingLogger();

        self::assertSame([1, 0], [count($own->messages['warning']), count($this->log->messages['warning'])]);
    }

    public function testNothingIsReportedOnceTheScriptHasEnded(): void
    {
        self::assertPrints('end', Process::code(<<<'PHP'
            $pool = new ConnectionPool();
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            $held = $pool->getConnection();
            $held->leakWarning = true;
            echo 'end';
            PHP));
    }

    public function testALeakedConnectionStaysAmongTheHolders(): void
    {
        $pool = $this->pool();
        [$id, $line] = [$pool->getConnection()->getId(), __LINE__];

        $stats = $pool->stats();

        self::assertSame([1, 1, $id], [$stats->leaks, $stats->borrowed, $stats->holders[0]['id']]);
        self::assertSame([__FILE__ . ":$line"], $stats->holders[0]['borrowedAt']);
    }

    public function testReclaimingWorksEvenIfTheDestructorIsReplaced(): void
    {
        $replaced = static fn () => new class extends FakeConnection {
            public function __destruct()
            {
            }
        };
        $disconnects = new ArrayObject();
        foreach ([null, $replaced] as $builder) {
            $pool = $this->pool(['reclaimLeaks' => true], builder: $builder);
            $connection = $pool->getConnection();
            $connection->before['disconnect'] = static fn () => $disconnects[] = true;
            unset($connection);

            self::assertCounts(0, 0, $pool);
            self::assertSame([1, ['leaked' => 1]], [$pool->stats()->leaks, $pool->stats()->dropped]);
        }

        self::assertSame([2, 2], [count($disconnects), count($this->log->messages['warning'])]);
    }

    public function testReclaimingWorksWhileAnExceptionUnwinds(): void
    {
        $pool = $this->pool(['reclaimLeaks' => true]);

        $error = self::assertThrows(DomainException::class, static function () use ($pool) {
            $connection = $pool->getConnection();
            throw new DomainException();
        });

        self::assertNull($error->getPrevious());
        self::assertCounts(0, 0, $pool);
    }

    public function testAConnectionFromScratchIsReportedAndUncounted(): void
    {
        $pool = $this->pool(['reclaimLeaks' => true], builder: static fn () => new ScratchConnection());

        $id = $pool->getConnection()->getId();

        self::assertCounts(0, 0, $pool);
        self::assertSame([$id], array_column($this->log->contexts, 'connection_id'));
    }

    public function testEarlierLeaksAreReclaimedOnceTheOptionIsSet(): void
    {
        $pool = $this->pool();
        $pool->getConnection();

        $pool->options->reclaimLeaks = true;

        $pool->getConnection()->release();
        self::assertCounts(1, 1, $pool);
    }

    public function testADestructorThatReleasesIsNoLeak(): void
    {
        $pool = $this->pool(['reclaimLeaks' => true], builder: static fn () => new class extends FakeConnection {
            public function __destruct()
            {
                $this->release();
            }
        });

        $pool->getConnection();

        self::assertCounts(1, 1, $pool);
        self::assertSame(0, $pool->stats()->leaks);
    }
}
