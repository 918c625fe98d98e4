<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Drivers;

use PDO;
use PDOException;
use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

final class PostgresTest extends ServerCases
{
    protected const SERVER = Postgres::class;
    protected const EXTENSIONS = ['pdo_pgsql'];
    protected const HOOK = 'SWOOLE_HOOK_PDO_PGSQL';
    protected const SESSION_ID = 'SELECT pg_backend_pid()';
    protected const MAKE_READ_ONLY = 'SET default_transaction_read_only = on';
    protected const STALL = 'SELECT pg_sleep(600)';
    protected const RUNNING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";

    protected function openOther(): PDO
    {
        $pdo = new PDO($this->dsn());
        $pdo->exec("SET lock_timeout = '5s'");

        return $pdo;
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAnAbortedTransactionIsNoSuccess(int $mode): void
    {
        $db = $this->connection($mode);
        self::assertThrows(PDOException::class, fn () => $db->transaction(function ($pdo) {
            self::send($pdo, 'INSERT INTO t VALUES (1)');
            self::stumble($pdo, 'SELECT 1 / 0');
        }), 'transaction is aborted');

        self::assertFalse($db->get()->inTransaction());
        $this->assertHandsOver($db);
    }

    public function testACallbackMayChooseItsIsolationAndRecoverWithASavepoint(): void
    {
        $this->connection(PDO::ERRMODE_EXCEPTION)->transaction(function ($pdo) {
            self::send($pdo, 'SET TRANSACTION ISOLATION LEVEL SERIALIZABLE', 'INSERT INTO t VALUES (1)', 'SAVEPOINT a');
            self::stumble($pdo, 'SELECT 1 / 0');
            self::send($pdo, 'ROLLBACK TO a');
        });

        $this->assertCommitted([1]);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAFailedCommitThrows(int $mode): void
    {
        $db = $this->connection($mode);
        self::send($db->get(), 'CREATE TEMPORARY TABLE once (id INT UNIQUE DEFERRABLE INITIALLY DEFERRED)');
        $work = fn ($pdo) => self::send($pdo, 'INSERT INTO t VALUES (1)', 'INSERT INTO once VALUES (1), (1)');

        self::assertThrows(PDOException::class, fn () => $db->transaction($work), 'duplicate key');
        self::assertSame($mode, $this->modeOf($db->get()));
        $this->assertHandsOver($db);
    }
}
