<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use mysqli_sql_exception;
use PDO;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\Exception\ConnectionPoolException;

/** The part of SqlCases in which a handle or a statement outlives its borrow. */
trait KeptHandleCases
{
    public function testAKeptHandleOrStatementHoldsItsConnectionBackUntilItIsLetGo(): void
    {
        foreach ([fn ($handle) => $handle, fn ($handle) => $handle->prepare('SELECT 1')] as $keep) {
            $db = $this->connection(self::firstMode(), options: ['maxSize' => 2]);
            self::send($db->get(), 'BEGIN', 'INSERT INTO t VALUES (1)');
            $kept = $keep($db->get());
            $db->release();

            self::assertSame([0, 1], [count($this->pool), $this->pool->stats()->busy]);
            self::assertNotSame($db, $this->pool->withConnection(fn ($next) => $next));
            $this->other->exec('INSERT INTO t VALUES (1)');
            $this->other->exec('DELETE FROM t');
            unset($kept);
            self::assertSame([2, 0], [count($this->pool), $this->pool->stats()->busy]);
        }
    }

    public function testTheRowsOfAKeptStatementCanStillBeRead(): void
    {
        $this->other->exec('INSERT INTO t VALUES (1), (2)');
        $db = $this->connection(self::firstMode());
        $result = $db->get()->query('SELECT id FROM t ORDER BY id');
        $db->release();

        self::assertEquals([1, 2], array_column([...$result], 'id'));
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAKeptStatementNeverRunsInTheNextBorrowersTransaction(int $mode): void
    {
        $db = $this->connection($mode);
        $insert = $db->get()->prepare('INSERT INTO t VALUES (1)');
        $db->release();

        $this->pool->withConnection(fn ($next) => $next->transaction(function ($handle) use ($insert) {
            try {
                self::assertFalse(@$insert->execute());
            } catch (ConnectionPoolException | mysqli_sql_exception) {
            }
            self::send($handle, 'INSERT INTO t VALUES (2)');
        }));
        $this->assertCommitted([2]);
    }

    public function testFreeingAKeptStatementDoesNotAbortTheNextBorrowersTransaction(): void
    {
        $db = $this->connection(self::firstMode());
        ($statement = $db->get()->prepare('INSERT INTO t VALUES (1)'))->execute();
        $db->release();

        $this->pool->withConnection(function ($next) use (&$statement) {
            $next->transaction(function ($handle) use (&$statement) {
                self::send($handle, 'INSERT INTO t VALUES (2)');
                $statement = null;
            });
        });
        $this->assertCommitted([1, 2]);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testWhatAKeptHandleDoesAfterTheReleaseIsUndoneToo(int $mode): void
    {
        $db = $this->connection($mode);
        $handle = $db->get();
        $db->release();
        self::send($handle, 'BEGIN', 'INSERT INTO t VALUES (1)');
        unset($handle);

        $this->pool->withConnection(fn ($next) => self::send($next->get(), 'INSERT INTO t VALUES (2)'));
        $this->assertCommitted([2]);
        self::assertStringContainsString('open transaction', implode($this->log->messages['warning']));
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAHandleKeptFromAnEarlierBorrowIsResetToo(int $mode): void
    {
        $db = $this->connection($mode);
        $handle = $db->get();
        $db->release();
        $db = $this->pool->getConnection();
        self::send($handle, 'BEGIN', 'INSERT INTO t VALUES (1)');

        $this->assertHandsOver($db);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testADropFreesTheLocksOfAHandleThatIsStillHeld(int $mode): void
    {
        $db = $this->connection($mode);
        self::send($handle = $db->get(), 'BEGIN', 'INSERT INTO t VALUES (1)');
        $this->pool->dropConnection($db);

        $this->other->exec('INSERT INTO t VALUES (1)');
        $this->assertCommitted([1]);
        self::assertSame($mode, $this->modeOf($handle));
        $handle instanceof PDO && self::assertThrows(ConnectionPoolException::class, $handle->beginTransaction(...));
    }

    public function testWithoutSessionResetsAStatementCacheWorks(): void
    {
        $db = $this->connection(self::firstMode(), options: ['resetSession' => false]);
        $insert = $db->get()->prepare('INSERT INTO t VALUES (?)');
        $db->release();
        self::assertCounts(1, 1, $this->pool);

        array_map(fn (int $id) => $this->pool->withConnection(fn () => $insert->execute([$id])), [1, 2]);
        $this->assertCommitted([1, 2]);
    }
}
