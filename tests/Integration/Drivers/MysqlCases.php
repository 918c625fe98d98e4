<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Drivers;

use mysqli;
use PDO;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\Exception\ConnectionPoolException;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;

/** What holds on MariaDB, through PDO and through mysqli. */
abstract class MysqlCases extends ServerCases
{
    protected const SERVER = MariaDb::class;
    protected const EXTENSIONS = ['pdo_mysql', 'mysqli'];
    protected const HOOK = 'SWOOLE_HOOK_TCP';
    protected const SESSION_ID = 'SELECT CONNECTION_ID()';
    protected const MAKE_READ_ONLY = 'SET SESSION TRANSACTION READ ONLY';
    protected const STALL = 'SELECT SLEEP(600)';
    protected const RUNNING = "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'";

    /** Ways to leave a result unread. Each returns what has to be held for that. */
    abstract protected function unreadResults(): array;

    protected function openOther(): PDO
    {
        $pdo = new PDO($this->dsn());
        $pdo->exec('SET innodb_lock_wait_timeout = 5, lock_wait_timeout = 5');

        return $pdo;
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testLocksAndAutocommitAreUndoneWithoutACommit(int $mode): void
    {
        $habits = [
            ['SET autocommit = 0', 'INSERT INTO t VALUES (1)'],
            ['SET autocommit = 0', 'LOCK TABLES t WRITE', 'INSERT INTO t VALUES (1)'],
            ['LOCK TABLES t WRITE'],
            ["SET completion_type = 'CHAIN'", 'BEGIN', 'INSERT INTO t VALUES (1)'],
        ];
        foreach ($habits as $statements) {
            $db = $this->connection($mode);
            self::send($db->get(), ...$statements);
            $this->assertHandsOver($db);
            $this->other->exec('DELETE FROM t');
        }
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAutocommitStaysOffIfOpenTurnedItOff(int $mode): void
    {
        $db = $this->connection($mode, fn ($handle) => self::send($handle, 'SET autocommit = 0'));
        self::send($db->get(), 'SET autocommit = 1');
        $db->reset();
        $db->transaction(fn ($handle) => self::send($handle, 'INSERT INTO t VALUES (1)'));
        self::send($db->get(), 'INSERT INTO t VALUES (2)');

        self::assertThrows(ConnectionPoolException::class, fn () => $db->transaction('time'), 'nested');
        $this->assertCommitted([1]);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAnXaTransactionIsRolledBack(int $mode): void
    {
        $db = $this->connection($mode);
        self::send($held = $db->get(), "XA START 'x$mode'", 'INSERT INTO t VALUES (1)');

        $this->assertHandsOver($db);
        unset($held);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAnUnreadResultDoesNotBlockTheNextBorrower(int $mode): void
    {
        foreach ($this->unreadResults() as $leave) {
            $db = $this->connection($mode);
            $held = $leave($db->get());
            self::assertSame([], self::errorsFrom(fn () => self::assertFalse($db->ping())));
            $this->assertHandsOver($db, isKept: $db->get() instanceof PDO);
            $this->other->exec('DELETE FROM t');
            unset($held);
        }
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testADeadlockThatTheCallbackIgnoresIsNoSuccess(int $mode): void
    {
        $db = $this->connection($mode);
        $rival = new mysqli('127.0.0.1', 'root', '', 'mysql', self::server()->port);
        // The server rolls back whichever has written less.
        self::send($rival, 'BEGIN', 'INSERT INTO t VALUES (2), (3), (4), (5), (6)');

        self::assertThrows(ConnectionPoolException::class, fn () => $db->transaction(function ($handle) use ($rival) {
            self::send($handle, 'INSERT INTO t VALUES (1)');
            $rival->query('INSERT INTO t VALUES (1)', MYSQLI_ASYNC);
            self::stumble($handle, 'INSERT INTO t VALUES (2)');
        }), 'ended inside');
        $rival->reap_async_query();
        $rival->rollback();
        $this->assertHandsOver($db);
    }

    public function testAWriteAfterATransactionIsKeptUnderAnyServerSetting(): void
    {
        foreach (["completion_type = 'CHAIN'", "completion_type = 'RELEASE'", 'sql_select_limit = 0'] as $setting) {
            $db = $this->connection(self::firstMode(), fn ($handle) => self::send($handle, "SET $setting"));
            $db->transaction(fn ($handle) => self::send($handle, 'INSERT INTO t VALUES (4)'));
            self::send($db->get(), 'INSERT INTO t VALUES (5)');
            $db->release();

            $this->assertCommitted([4, 5]);
            self::assertSame(1, $this->pool->totalCount());
            $this->other->exec('DELETE FROM t');
        }
    }

    public function testAnIsolationLevelChosenBeforehandApplies(): void
    {
        $db = $this->connection(self::firstMode());
        $this->other->exec('BEGIN; INSERT INTO t VALUES (1)');
        self::send($db->get(), 'SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED');

        self::assertSame('1', $db->transaction(fn ($handle) => self::value($handle, 'SELECT count(*) FROM t')));
    }
}
