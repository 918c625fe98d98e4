<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use PDO;
use PHPUnit\Framework\Attributes\DataProvider;
use stdClass;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Exception\WaitTimeoutException;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Waiting\LoopTestCase;

/** Callers that wait for a connection whose handle is still held. */
final class HeldBackTest extends LoopTestCase
{
    private Scratch $folder;

    /** The hold is timed by the real clock, which the manual loop does not follow. */
    public static function realLoops(): array
    {
        return array_intersect_key(self::loops(), ['Revolt' => 0, 'Swoole' => 0]);
    }

    /** @dataProvider loopsWithShortTimeOuts */
    #[DataProvider('loopsWithShortTimeOuts')]
    public function testAWaiterGetsItOnceItIsLetGo(string $loop): void
    {
        $pool = $this->poolOn($loop, 'sqlite::memory:');
        $this->inLoop(function () use ($pool) {
            $kept = $pool->withConnection(fn ($db) => $db->get());
            $this->queue($pool, 'waiter');
            $this->pause();
            self::assertSame([], $this->events);
            unset($kept);
            $this->until(fn () => $this->events === ['waiter']);
        });

        self::assertSame(1, $pool->stats()->created);
    }

    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testItsReleaserGetsItAgainWithoutWaiting(string $loop): void
    {
        $pool = $this->poolOn($loop, 'sqlite::memory:');
        $this->inLoop(function () use ($pool) {
            $kept = $pool->withConnection(fn ($db) => $db->get());

            self::assertSame($kept, $pool->withConnection(fn ($db) => $db->get()));
        });

        self::assertSame(0, $pool->stats()->waits);
    }

    /** @dataProvider realLoops */
    #[DataProvider('realLoops')]
    public function testAnotherCallerEndsTheSessionAndTheLogSaysWhereItWasBorrowed(string $loop): void
    {
        $this->folder = new Scratch();
        $pool = $this->poolOn($loop, "sqlite:{$this->folder->path}/test.db");
        $this->inLoop(function () use ($pool, &$kept, &$line) {
            [$kept, $line] = [$pool->withConnection(fn ($db) => $db->get()), __LINE__];
            $this->queue($pool, 'waiter');
        });

        self::assertSame([['waiter'], ['leaked' => 1]], [$this->events, $pool->stats()->dropped]);
        self::assertStringContainsString(__FILE__ . ":$line", implode($this->log->messages['warning']));
        self::assertThrows(ConnectionPoolException::class, fn () => $kept->exec('SELECT 1'), 'has closed');
    }

    /** @dataProvider realLoops */
    #[DataProvider('realLoops')]
    public function testADatabaseInMemoryIsNeverDroppedForIt(string $loop): void
    {
        $pool = $this->poolOn($loop, 'sqlite::memory:', ['waitTimeout' => 1.2]);
        $this->inLoop(function () use ($pool, &$kept) {
            ($kept = $pool->withConnection(fn ($db) => $db->get()))->exec('CREATE TABLE t (id)');
            $this->attempt('waiter', $pool->getConnection(...));
        });

        self::assertSame(['waiter' => WaitTimeoutException::class], $this->events);
        $kept = null;
        self::assertSame(1, $pool->withConnection(fn ($db) => $db->get()->exec('INSERT INTO t VALUES (1)')));
    }

    /** @dataProvider realLoops */
    #[DataProvider('realLoops')]
    public function testAHolderThatIsGarbageCostsNoSession(string $loop): void
    {
        $this->folder = new Scratch();
        $pool = $this->poolOn($loop, "sqlite:{$this->folder->path}/test.db");
        $this->inLoop(function () use ($pool) {
            $pool->withConnection(function ($db) {
                $cycle = new stdClass();
                $cycle->parts = [$cycle, $db->get()];
            });
            $this->queue($pool, 'waiter');
        });

        self::assertSame([['waiter'], 1], [$this->events, $pool->stats()->created]);
    }

    private function poolOn(string $loop, string $dsn, array $options = []): ConnectionPool
    {
        self::skipUnless(extension_loaded('pdo_sqlite'), 'This PHP lacks pdo_sqlite');
        $this->on($loop);
        $options += ['maxSize' => 1, 'waitTimeout' => -1];

        return PdoConnection::pool(fn () => new PDO($dsn), $options, $this->stack)->setLogger($this->log);
    }
}
