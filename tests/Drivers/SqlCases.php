<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use DomainException;
use Fiber;
use PDO;
use PDOException;
use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Lease;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** What holds on every SQL database, in every error mode. Each test starts with an empty table `t`. */
abstract class SqlCases extends TestCase
{
    use KeptHandleCases;

    protected const CONNECTION = PdoConnection::class;
    protected const FAILURE = PDOException::class;

    protected ConnectionPool $pool;

    /** A session outside the pool. It does not wait for a lock. */
    protected PDO $other;

    abstract protected function dsn(): string;

    abstract protected function openOther(): PDO;

    public static function modes(): array
    {
        return [
            'silent' => [PDO::ERRMODE_SILENT],
            'warning' => [PDO::ERRMODE_WARNING],
            'exception' => [PDO::ERRMODE_EXCEPTION],
        ];
    }

    protected function setUp(): void
    {
        parent::setUp();
        $this->other = $this->openOther();
        $this->other->exec('DROP TABLE IF EXISTS t');
        $this->other->exec('CREATE TABLE t (id INT PRIMARY KEY)');
    }

    protected function tearDown(): void
    {
        unset($this->pool, $this->other);
        gc_collect_cycles();
    }

    /** PHP source for a new handle. */
    protected function source(int $mode): string
    {
        return 'new PDO(' . var_export($this->dsn(), true) . ", options: [PDO::ATTR_ERRMODE => $mode])";
    }

    protected function open(int $mode): object
    {
        return eval("return {$this->source($mode)};");
    }

    protected function modeOf(object $handle): int
    {
        return $handle->getAttribute(PDO::ATTR_ERRMODE);
    }

    protected function begin(object $handle): void
    {
        $handle->beginTransaction();
    }

    /** Borrows from a new pool of one connection. */
    protected function connection(int $mode, ?callable $setUp = null, array $options = []): object
    {
        $open = function () use ($mode, $setUp) {
            $handle = $this->open($mode);
            $setUp && $setUp($handle);

            return $handle;
        };
        $options += ['maxSize' => 1];
        $this->pool = (static::CONNECTION)::pool($open, $options, new PhpStack())->setLogger($this->log);
        $connection = $this->pool->getConnection();
        $connection->leakWarning = false;

        return $connection;
    }

    protected static function send(object $handle, string ...$statements): void
    {
        foreach ($statements as $sql) {
            self::assertNotFalse($handle->query($sql), $sql);
        }
    }

    /** Runs a statement that fails, as a borrower who ignores errors would. */
    protected static function stumble(object $handle, string $sql): void
    {
        try {
            $result = @$handle->query($sql);
        } catch (PDOException | \mysqli_sql_exception) {
            $result = false;
        }
        self::assertFalse($result, $sql);
    }

    protected static function value(object $handle, string $sql): string
    {
        $result = $handle->query($sql);

        return (string) ($handle instanceof PDO ? $result->fetchColumn() : $result->fetch_column());
    }

    protected function assertCommitted(array $ids): void
    {
        self::assertSame($ids, $this->other->query('SELECT id FROM t ORDER BY id')->fetchAll(PDO::FETCH_COLUMN));
    }

    /** Releases, and checks that the next borrower is in no transaction and that row 1 is not locked. */
    protected function assertHandsOver(object $connection, bool $isKept = true): void
    {
        self::assertSame([], self::errorsFrom($connection->release(...)));
        $this->other->exec('INSERT INTO t VALUES (1)');
        $this->pool->withConnection(function ($next) use ($connection, $isKept) {
            self::assertSame($isKept, $next === $connection);
            self::send($next->get(), 'INSERT INTO t VALUES (2)');
            $this->assertCommitted([1, 2]);
            $next->transaction(fn ($handle) => self::send($handle, 'INSERT INTO t VALUES (3)'));
        });
        $this->assertCommitted([1, 2, 3]);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testATransactionCommitsAndGivesItsResult(int $mode): void
    {
        $db = $this->connection($mode);

        self::assertSame('result', $db->transaction(function ($handle) use ($db, $mode) {
            self::assertSame([$db->get(), $mode], [$handle, $this->modeOf($handle)]);
            self::send($handle, 'INSERT INTO t VALUES (1)');
            self::assertTrue($db->ping());
            $this->assertCommitted([]);

            return 'result';
        }));
        $this->assertCommitted([1]);
        $db->reset();
        self::assertSame([true, $mode], [$db->ping(), $this->modeOf($db->get())]);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testAThrowRollsBackAndGoesOn(int $mode): void
    {
        $db = $this->connection($mode);
        $error = new DomainException();
        $work = function ($handle) use ($error) {
            self::send($handle, 'INSERT INTO t VALUES (1)');

            throw $error;
        };

        self::assertSame($error, self::assertThrows(DomainException::class, fn () => $db->transaction($work)));
        self::assertNull($error->getPrevious());
        $this->other->exec('INSERT INTO t VALUES (1)');
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testANestedTransactionIsRefusedAndTheOuterOneGoesOn(int $mode): void
    {
        $db = $this->connection($mode);
        $inner = fn () => $db->transaction('time');
        $nest = fn () => self::assertThrows(ConnectionPoolException::class, $inner, 'nested');
        $db->transaction(function ($handle) use ($nest) {
            self::send($handle, 'INSERT INTO t VALUES (1)');
            $nest();
        });
        self::send($db->get(), 'BEGIN', 'INSERT INTO t VALUES (2)');
        $nest();
        $this->assertCommitted([1]);
        self::send($db->get(), 'COMMIT');
        $this->assertCommitted([1, 2]);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testACallbackThatEndsTheTransactionIsNoSuccess(int $mode): void
    {
        $db = $this->connection($mode);
        $endings = [
            fn ($handle) => $handle->commit(),
            fn ($handle) => $handle->rollback(),
            fn ($handle) => self::send($handle, 'COMMIT'),
            fn ($handle) => self::send($handle, 'ROLLBACK'),
        ];
        foreach ($endings as $end) {
            self::assertThrows(ConnectionPoolException::class, fn () => $db->transaction($end), 'ended inside');
        }
        $this->assertHandsOver($db);
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testATransactionDoesNotOutlastItsBorrower(int $mode): void
    {
        $beginnings = [
            $this->begin(...),
            fn ($handle) => self::send($handle, 'BEGIN'),
            fn ($handle) => self::send($handle, 'BEGIN', 'SAVEPOINT a', 'SAVEPOINT b'),
            function ($handle) {
                $this->begin($handle);
                self::send($handle, 'COMMIT', 'BEGIN');
            },
        ];
        foreach ($beginnings as $begin) {
            $db = $this->connection($mode);
            $begin($db->get());
            self::send($db->get(), 'INSERT INTO t VALUES (1)');
            self::stumble($db->get(), 'INSERT INTO t VALUES (1)');
            $this->assertHandsOver($db);
            $this->other->exec('DELETE FROM t');
        }
    }

    public function testALostWriteIsLoggedUnlessAnExceptionExplainsIt(): void
    {
        $this->connection(self::firstMode())->release();
        $forget = fn ($db) => self::send($db->get(), 'BEGIN', 'INSERT INTO t VALUES (1)');
        $fail = fn ($db) => [$forget($db), throw new DomainException()];
        $failInFinally = function () use ($fail) {
            try {
                $fail($db = $this->pool->getConnection());
            } finally {
                $db->release();
            }
        };
        self::assertThrows(DomainException::class, fn () => $this->pool->withConnection($fail));
        self::assertThrows(DomainException::class, fn () => $fail(($lease = Lease::from($this->pool))->connection()));
        self::assertThrows(DomainException::class, $failInFinally);
        self::assertSame([], $this->log->messages['warning']);

        $this->pool->withConnection($forget);
        self::assertStringContainsString('open transaction', implode($this->log->messages['warning']));
        self::assertStringContainsString(__FILE__, implode($this->log->messages['warning']));
        $this->assertCommitted([]);
    }

    public function testASubclassOfPdoThatConnectsAgainOrCountsTransactionsIsReplaced(): void
    {
        $open = fn () => new class ($this->dsn()) extends PDO {
            private int $depth = 0;

            public function beginTransaction(): bool
            {
                return $this->depth++ > 0 || parent::beginTransaction();
            }

            public function rollBack(): bool
            {
                return --$this->depth > 0 || parent::rollBack();
            }
        };
        $pool = PdoConnection::pool($open, [], new PhpStack())->setLogger($this->log);
        $pool->withConnection(fn ($db) => [$db->get()->beginTransaction(), $db->get()->beginTransaction()]);
        self::assertCounts(0, 0, $pool);

        // PDO itself never frees the first session.
        self::assertPrints('0', Process::code('$dsn = ' . var_export($this->dsn(), true) . ';' . <<<'PHP'
            $pool = Windwalker\Pool\Driver\PdoConnection::pool(fn () => new PDO($dsn));
            $pool->withConnection(fn ($db) => $db->get()->__construct($dsn));
            echo $pool->totalCount();
            PHP, env: Process::UNFREED));
    }

    public function testAGeneratorCannotBeTheWorkOfATransaction(): void
    {
        $db = $this->connection(self::firstMode());

        self::assertThrows(ConnectionPoolException::class, fn () => $db->transaction(fn () => yield 1), 'generator');
        $this->assertHandsOver($db);
    }

    public function testATransactionLeavesTheNextBorrowersAlone(): void
    {
        $db = $this->connection(self::firstMode());
        self::assertThrows(ConnectionPoolException::class, fn () => $db->transaction(function () use ($db) {
            $db->release();
            self::send($this->pool->getConnection()->get(), 'BEGIN', 'INSERT INTO t VALUES (1)');
        }), 'released');

        $this->assertCommitted([]);
        self::send($db->get(), 'COMMIT');
        $this->assertCommitted([1]);
    }

    public function testADestroyedFiberRollsBack(): void
    {
        $db = $this->connection(self::firstMode());
        $fiber = new Fiber(fn () => $db->transaction(function ($handle) {
            self::send($handle, 'INSERT INTO t VALUES (1)');
            Fiber::suspend();
        }));
        $fiber->start();
        unset($fiber);

        $this->other->exec('INSERT INTO t VALUES (1)');
        $this->assertCommitted([1]);
    }

    public function testAForkedChildLeavesTheParentsTransactionAloneEvenAsItExits(): void
    {
        self::skipUnless(function_exists('pcntl_fork'), 'This PHP lacks pcntl');
        $header = '$class = ' . static::CONNECTION . "::class; \$open = fn () => {$this->source(self::firstMode())};";

        self::assertPrints('refused, other, committed', Process::code($header . <<<'PHP'
            $pool = $class::pool($open, [], new PhpStack());
            [$db, $alone] = [$pool->getConnection(), new $class($open)];
            $first = spl_object_id($alone->get());
            $db->transaction(function ($handle) use ($pool, $db, $alone, $first) {
                $handle->query('INSERT INTO t VALUES (1)');
                $children = [
                    fn () => null,
                    fn () => [$db->ping(), $db->reset(), $db->disconnect(), $alone->disconnect(), $pool->close()],
                    function () use ($db, $alone, $first) {
                        try {
                            $db->get();
                        } catch (Windwalker\Pool\Exception\ConnectionPoolException) {
                            echo 'refused, ', spl_object_id($alone->get()) === $first ? 'same' : 'other';
                        }
                    },
                ];
                foreach ($children as $child) {
                    if (pcntl_fork() === 0) {
                        $db->leakWarning = false;
                        $child();
                        exit;
                    }
                    pcntl_wait($status);
                }
            });
            echo $alone->ping() ? ', committed' : ', lost';
            $db->release();
            PHP, env: Process::UNFREED));
        $this->assertCommitted([1]);
    }

    protected static function firstMode(): int
    {
        return current(static::modes())[0];
    }
}
