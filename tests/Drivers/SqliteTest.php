<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use PDO;
use PDOException;
use PDOStatement;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\Scratch;

final class SqliteTest extends SqlCases
{
    private Scratch $folder;

    protected function dsn(): string
    {
        return "sqlite:{$this->folder->path}/test.db";
    }

    protected function openOther(): PDO
    {
        self::skipUnless(extension_loaded('pdo_sqlite'), 'This PHP lacks pdo_sqlite');
        $this->folder = new Scratch();

        return new PDO($this->dsn(), options: [PDO::ATTR_TIMEOUT => 0]);
    }

    protected function tearDown(): void
    {
        parent::tearDown();
        unset($this->folder);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testASavepointAloneIsATransaction(int $mode): void
    {
        $db = $this->connection($mode);
        self::send($db->get(), 'SAVEPOINT a', 'INSERT INTO t VALUES (1)');

        $this->assertHandsOver($db);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAFlagThatPlainSqlLeftBehindIsCleared(int $mode): void
    {
        $db = $this->connection($mode);
        $db->get()->beginTransaction();
        self::send($db->get(), 'COMMIT');

        $this->assertHandsOver($db);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAFailedCommitThrowsAndRollsBack(int $mode): void
    {
        $db = $this->connection($mode);
        $table = 'CREATE TABLE child (id REFERENCES t DEFERRABLE INITIALLY DEFERRED)';
        self::send($db->get(), 'PRAGMA foreign_keys = ON', $table);
        $work = fn ($pdo) => self::send($pdo, 'INSERT INTO t VALUES (1)', 'INSERT INTO child VALUES (9)');

        self::assertThrows(PDOException::class, fn () => $db->transaction($work), 'FOREIGN KEY');
        self::assertSame([false, $mode], [$db->get()->inTransaction(), $this->modeOf($db->get())]);
        $this->assertHandsOver($db);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testWithoutSessionResetsASteppingStatementCostsTheConnection(int $mode): void
    {
        $this->other->exec('INSERT INTO t VALUES (1), (2)');
        $db = $this->connection($mode, options: ['resetSession' => false]);
        $statement = $db->get()->query('SELECT id FROM t');
        $statement->fetchAll();
        $db->release();
        self::assertSame($db, $this->pool->getConnection());
        $statement->execute();
        $db->release();

        self::assertCounts(0, 0, $this->pool);
        self::assertSame([1, 2], $statement->fetchAll(PDO::FETCH_COLUMN));
    }

    public function testATaskThatIsStillReadingIsNotLockedOutByItself(): void
    {
        $this->other->exec('INSERT INTO t VALUES (7), (8)');
        $neverWait = fn ($pdo) => $pdo->exec('PRAGMA busy_timeout = 0');
        $db = $this->connection(PDO::ERRMODE_EXCEPTION, $neverWait, ['maxSize' => 2]);
        $statement = $db->get()->query('SELECT id FROM t');
        $db->release();

        $this->pool->withConnection(fn ($next) => $next->get()->exec('CREATE TABLE u AS SELECT 1'));
        self::assertSame([7, 8], $statement->fetchAll(PDO::FETCH_COLUMN));
    }

    public function testAWriteThatIsStillSteppingInMemoryIsNotUndoneByTheNextBorrower(): void
    {
        $pool = PdoConnection::pool(fn () => new PDO('sqlite::memory:'), ['maxSize' => 1], new PhpStack());
        $run = fn (string $sql) => $pool->withConnection(fn ($db) => $db->get()->query($sql));
        $run('CREATE TABLE t (id)');
        $stepping = $run('INSERT INTO t VALUES (1) RETURNING id');
        self::assertSame(1, $stepping->fetchColumn());
        $pool->withConnection(fn ($db) => $db->transaction(fn ($pdo) => $pdo->exec('INSERT INTO t VALUES (2)')));

        self::assertSame(2, $run('SELECT count(*) FROM t')->fetchColumn());
    }

    public function testAReaderOfAnOldSnapshotLosesItsRowsWhenTheConnectionIsLentAgain(): void
    {
        $this->other->exec('PRAGMA journal_mode = WAL; INSERT INTO t VALUES (7), (8), (9)');
        $db = $this->connection(PDO::ERRMODE_EXCEPTION);
        $statement = $db->get()->query('SELECT id FROM t');
        $db->release();
        self::assertSame(7, $statement->fetchColumn());

        $this->pool->withConnection(fn () => $this->other->exec('DELETE FROM t'));
        self::assertThrows(ConnectionPoolException::class, $statement->fetchAll(...), 'cannot be read');
    }

    public function testAResetDoesNotUndoAWriteThatIsStillStepping(): void
    {
        $version = self::value($this->other, 'SELECT sqlite_version()');
        self::skipUnless(version_compare($version, '3.35') >= 0, 'This SQLite lacks RETURNING');
        $db = $this->connection(PDO::ERRMODE_EXCEPTION);
        $statement = $db->get()->query('INSERT INTO t VALUES (1) RETURNING id');
        self::assertThrows(ConnectionPoolException::class, $db->reset(...), 'unread rows');
        $db->disconnect();
        unset($statement);
        $this->assertCommitted([1]);

        $statement = $db->get()->query('INSERT INTO t VALUES (2) RETURNING id');
        $db->release();
        $this->pool->withConnection(fn () => $this->assertCommitted([1, 2]));
    }

    public function testASteppingStatementIsFoundInABuildWithoutTheTableOfStatements(): void
    {
        $this->other->exec('INSERT INTO t VALUES (1), (2)');
        $db = new PdoConnection(fn () => new class ($this->dsn()) extends PDO {
            public function prepare(string $query, array $options = []): PDOStatement|false
            {
                return parent::prepare(str_replace('sqlite_stmt', 'missing', $query));
            }
        });
        foreach (['DELETE', 'WAL'] as $journal) {
            $db->get()->exec("PRAGMA journal_mode = $journal");
            $statement = $db->get()->query('SELECT id FROM t');
            self::assertThrows(ConnectionPoolException::class, $db->reset(...), 'unread rows');
            $statement->closeCursor();
            $db->reset();
        }
    }
}
