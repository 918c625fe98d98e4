<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Drivers;

use DomainException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Drivers\SqlCases;
use WindwalkerPool\Tests\Integration\Servers\Relay;

/** What holds on every SQL server. */
abstract class ServerCases extends SqlCases
{
    use OnServer;

    protected function dsn(): string
    {
        return self::server()->address();
    }

    protected function preamble(): string
    {
        return '$class = ' . static::CONNECTION . "::class; \$open = fn () => {$this->source(self::firstMode())};"
            . '$stall = fn ($handle) => $handle->query("' . static::STALL . '");';
    }

    public function testAStatementThatIsFreedAfterItsLeaseDisturbsNobody(): void
    {
        self::assertPrints('40 rows, 2 sessions', $this->hooked(<<<'PHP'
            $pool = $class::pool($open, ['maxSize' => 2]);
            // PHP frees $lease first, and then $statement, which tells the server.
            $find = function (int $id) use ($pool) {
                $lease = Windwalker\Pool\Lease::from($pool);
                $statement = $lease->connection()->get()->prepare('SELECT 0 + ?');
                $statement->execute([$id]);

                return $statement instanceof mysqli_stmt ? $statement->get_result()->fetch_row() : $statement->fetch();
            };
            $rows = 0;
            Swoole\Coroutine\run(function () use ($find, &$rows) {
                foreach (range(1, 40) as $id) {
                    go(function () use ($find, $id, &$rows) {
                        $isRight = $find($id)[0] == $id;
                        $rows += $isRight;
                    });
                }
            });
            echo "$rows rows, {$pool->stats()->created} sessions";
            PHP));
    }

    protected function kill(object $handle): void
    {
        $this->endSession((int) self::value($handle, static::SESSION_ID));
    }

    /** Returns once the session has gone. */
    private function endSession(int $session): void
    {
        self::server()->kill($session);
        while (in_array($session, self::server()->sessions())) {
            usleep(1000);
        }
    }

    public function testALeaseInATransactionThatOutlivesTheLoopIsNotFatal(): void
    {
        foreach (['', '$lease = null;'] as $ending) {
            self::assertPrints('ended', $this->hooked(<<<'PHP'
                $pool = $class::pool($open)->setLogger(new Psr\Log\NullLogger());
                Swoole\Coroutine\run(function () use ($pool, &$lease) {
                    ($lease = Windwalker\Pool\Lease::from($pool))->connection()->get()->query('BEGIN');
                    $lease->connection()->get()->query('INSERT INTO t VALUES (1)');
                });
                PHP . "$ending echo 'ended';"));
            $this->assertCommitted([]);
        }
    }

    public function testASessionWhoseSocketIsClosedIsNeverLent(): void
    {
        $this->connection(self::firstMode(), options: ['maxSize' => 5, 'pingAfter' => 600])->release();
        $borrowed = self::borrow($this->pool, 5);
        $sessions = array_map(fn ($db) => (int) self::value($db->get(), static::SESSION_ID), $borrowed);
        self::releaseAll($borrowed);
        array_map($this->endSession(...), $sessions);

        self::assertSame('1', $this->pool->withConnection(fn ($db) => self::value($db->get(), 'SELECT 1')));
        self::assertCounts(1, 1, $this->pool);
    }

    public function testACancelledQueryKeepsItsSlotUntilTheServerHasStoppedIt(): void
    {
        $sessions = sprintf('(new PDO("%s"))->query("%s")->fetchColumn()', $this->dsn(), static::RUNNING);
        // Earlier tests have left queries running.
        array_map($this->endSession(...), self::server()->sessions());
        $stall = '$stall = fn ($handle) => $handle->query("' . str_replace('600', '2', static::STALL) . '");';
        self::assertPrints('at most 2', $this->hooked($stall . <<<'PHP'
            $pool = $class::pool($open, ['maxSize' => 2, 'waitTimeout' => 0.05])->setLogger(new Psr\Log\NullLogger());
            Swoole\Coroutine\run(function () use ($pool, $stall, &$running) {
                foreach (range(1, 10) as $round) {
                    $task = go(function () use ($pool, $stall) {
                        try { $pool->withConnection(fn ($db) => @$stall($db->get())); } catch (Exception) {}
                    });
                    Swoole\Coroutine::sleep(0.06);
                    Swoole\Coroutine::exists($task) && Swoole\Coroutine::cancel($task, true);
                }
            PHP . "\$running = $sessions; }); echo 'at most ', max(2, \$running);"));
    }

    public function testAPingOnALinkThatANatHasDroppedEndsAndTheBorrowerGetsANewSession(): void
    {
        $relay = new Relay(self::server());
        $source = str_replace((string) self::server()->port, "$relay->port", $this->source(self::firstMode()));
        $open = eval("return fn () => $source;");
        $pool = (static::CONNECTION)::pool($open, ['pingAfter' => 0], new PhpStack())->setLogger($this->log);
        $id = fn () => $pool->withConnection(fn ($db) => self::value($db->get(), static::SESSION_ID));
        $first = $id();
        $relay->forgetLinks();

        self::assertNotSame($first, $id());
        self::assertSame(['ping_failed' => 1], array_filter($pool->stats()->dropped));
    }

    public function testAServerThatHasBecomeReadOnlyCostsOneWrite(): void
    {
        $isReadOnly = true;
        $setUp = function ($handle) use (&$isReadOnly) {
            $isReadOnly && self::send($handle, static::MAKE_READ_ONLY);
        };
        $this->connection(self::firstMode(), $setUp, ['maxSize' => 5, 'pingAfter' => 600])->release();
        self::releaseAll(self::borrow($this->pool, 5));
        $isReadOnly = false;

        $this->pool->withConnection(fn ($db) => self::stumble($db->get(), 'INSERT INTO t VALUES (1)'));
        $this->pool->withConnection(fn ($db) => self::send($db->get(), 'INSERT INTO t VALUES (2)'));
        $this->assertCommitted([2]);
        self::assertCounts(1, 1, $this->pool);
    }

    public function testASessionThatIsDroppedWhileHeldReallyEnds(): void
    {
        $db = $this->connection(self::firstMode());
        $session = (int) self::value($kept = $db->get(), static::SESSION_ID);
        $this->pool->dropConnection($db);

        for ($deadline = time() + 60; in_array($session, self::server()->sessions()); usleep(1000)) {
            self::assertLessThan($deadline, time());
        }
        self::assertSame(0, $this->pool->totalCount());
        unset($kept);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAKilledSessionFailsItsPingsInSilence(int $mode): void
    {
        $db = $this->connection($mode);
        $this->kill($db->get());
        error_clear_last();

        self::assertSame([], self::errorsFrom(fn () => self::assertSame([false, false], [$db->ping(), $db->ping()])));
        self::assertSame([null, $mode], [error_get_last(), $this->modeOf($db->get())]);
        self::assertThrows(static::FAILURE, fn () => $db->transaction('time'));
        $this->assertHandsOver($db, isKept: false);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testASessionThatIsKilledInATransactionIsNoSuccess(int $mode): void
    {
        $db = $this->connection($mode);
        self::assertThrows(static::FAILURE, fn () => $db->transaction(function ($handle) {
            self::send($handle, 'INSERT INTO t VALUES (1)');
            $this->kill($handle);
        }));
        $db->reconnect();
        self::assertThrows(DomainException::class, fn () => $db->transaction(function ($handle) {
            $this->kill($handle);

            throw new DomainException();
        }));

        $this->assertHandsOver($db, isKept: false);
    }
}
