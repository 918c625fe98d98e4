<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use Closure;
use PDO;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\Scratch;

final class SqliteSessionTest extends CleanSessionCases
{
    /** Each with a value that is not the set-up's. */
    private const PRAGMAS = [
        'analysis_limit' => 5, 'automatic_index' => 0, 'busy_timeout' => 7, 'cache_size' => 9, 'cell_size_check' => 1,
        'foreign_keys' => 0, 'ignore_check_constraints' => 1, 'journal_mode' => 'OFF', 'legacy_alter_table' => 1,
        'locking_mode' => 'EXCLUSIVE', 'max_page_count' => 99, 'read_uncommitted' => 1, 'recursive_triggers' => 1,
        'reverse_unordered_selects' => 1, 'synchronous' => 0, 'trusted_schema' => 0, 'writable_schema' => 1,
        'cache_spill' => 0, 'main.locking_mode' => 'EXCLUSIVE', 'archive.journal_mode' => 'MEMORY',
        'archive.synchronous' => 0, 'archive.secure_delete' => 'FAST', 'query_only' => 1,
    ];

    private Scratch $folder;

    protected function setUp(): void
    {
        parent::setUp();
        self::skipUnless(extension_loaded('pdo_sqlite'), 'This PHP lacks pdo_sqlite');
        $this->folder = new Scratch();
        $this->open()->exec('CREATE TABLE t (id)');
    }

    protected function open(): object
    {
        $pdo = new PDO("sqlite:{$this->folder->path}/test.db");
        $pdo->exec("PRAGMA foreign_keys = ON; ATTACH '{$this->folder->path}/archive.db' AS archive");

        return $pdo;
    }

    protected function onConnect(object $handle): void
    {
        $handle->exec("CREATE TEMP TABLE region (name TEXT PRIMARY KEY) WITHOUT ROWID");
        $handle->exec("INSERT INTO region VALUES ('it''s eu')");
    }

    protected function dirt(): array
    {
        $pragma = static fn (string $name, $value) => "PRAGMA $name = $value";

        return [
            'temporary table' => 'CREATE TEMPORARY TABLE "a""b" (id)',
            'table in the temporary schema' => 'CREATE TABLE "temp".t (id)',
            'temporary view' => 'create temp view v AS SELECT 1',
            'temporary trigger' => fn ($pdo) => $pdo->exec('CREATE TEMP TRIGGER g INSERT ON t BEGIN SELECT 1; END'),
            'rows of the set-up' => 'DELETE FROM region',
            'attached database' => "ATTACH ':memory:' AS tenant",
            'detached database' => 'DETACH archive',
            'last id' => 'INSERT INTO main.t VALUES (1); DELETE FROM main.t',
            'LIKE' => 'PRAGMA case_sensitive_like = 1',
            'time-out' => fn (PDO $pdo) => $pdo->setAttribute(PDO::ATTR_TIMEOUT, 1),
            ...array_combine($names = array_keys(self::PRAGMAS), array_map($pragma, $names, self::PRAGMAS)),
            ...self::attributeDirt(),
            'transaction' => fn (PDO $pdo) => $pdo->beginTransaction(),
        ];
    }

    protected function probes(): array
    {
        $pragmas = array_map(static fn (string $name) => "PRAGMA $name", array_keys(self::PRAGMAS));

        return self::attributeProbes() + array_combine($pragmas, $pragmas) + [
            'temporary objects' => 'SELECT type, name FROM sqlite_temp_master',
            'rows of the set-up' => 'SELECT * FROM region',
            'databases' => "SELECT name, file FROM pragma_database_list WHERE name <> 'temp'",
            'last id' => fn (PDO $pdo) => $pdo->lastInsertId(),
            'LIKE' => "SELECT 'a' LIKE 'A'",
        ];
    }

    public function testAHandleThatOnlyItsOwnStatementClassHoldsIsNotHeldBack(): void
    {
        $onConnect = function ($db) {
            $db->get()->setAttribute(PDO::ATTR_STATEMENT_CLASS, [OwnStatement::class, [$db->get()]]);
        };
        $pool = $this->newPool(compact('onConnect'));
        $pool->withConnection(fn ($db) => $db->get()->query('SELECT 1')->fetch());

        self::assertCounts(1, 1, $pool);
    }

    public function testAFunctionOfABorrowersCostsTheConnectionUnlessItIsTheDatabase(): void
    {
        self::skipUnless(!defined('SWOOLE_HOOK_PDO_SQLITE'), "Swoole's SQLite driver has no functions");
        foreach (["{$this->folder->path}/test.db" => 2, ':memory:' => 1] as $file => $created) {
            $pool = PdoConnection::pool(fn () => new PDO("sqlite:$file"), [], new PhpStack());
            $pool->withConnection(fn ($db) => @$db->get()->sqliteCreateFunction('lower', 'strrev'));
            $pool->withConnection(fn ($db) => $db->get());

            self::assertSame($created, $pool->stats()->created);
        }
    }

    public function testWriteAheadLoggingOfTheSetUpComesBack(): void
    {
        $run = $this->runnerOn('PRAGMA journal_mode = WAL');
        $run('PRAGMA journal_mode = OFF');

        self::assertSame([['wal']], $run('PRAGMA journal_mode'));
    }

    public function testAnIdleConnectionKeepsNoExclusiveLock(): void
    {
        $run = $this->runnerOn('SELECT 1');
        $run('PRAGMA main.locking_mode = EXCLUSIVE; INSERT INTO t VALUES (1)');
        $other = new PDO("sqlite:{$this->folder->path}/test.db", options: [PDO::ATTR_TIMEOUT => 1]);

        self::assertSame(1, $other->exec('DELETE FROM t'));
    }

    public function testNoPragmaPassesOnInAConnectionThatWasOpenedWhileItsFileWasLocked(): void
    {
        $run = $this->runnerOn('PRAGMA foreign_keys = 1');
        ($writer = $this->open())->exec('BEGIN EXCLUSIVE');
        $run('PRAGMA foreign_keys');
        $writer->exec('COMMIT');
        $run('PRAGMA journal_mode = OFF');

        self::assertSame([['delete']], $run('PRAGMA journal_mode'));
    }

    public function testTemporaryObjectsBesideAVirtualTableComeBackWithTheirRowIds(): void
    {
        $modules = $this->open()->query("SELECT sqlite_compileoption_used('ENABLE_FTS5')")->fetchColumn();
        self::skipUnless((bool) $modules, 'This SQLite lacks FTS5');
        $run = $this->runnerOn(<<<'SQL'
            CREATE VIRTUAL TABLE temp.search USING fts5(text); INSERT INTO search (rowid, text) VALUES (42, 'a');
            CREATE TEMP TABLE search_terms (id INTEGER PRIMARY KEY); INSERT INTO search_terms VALUES (7);
            CREATE TEMP TRIGGER search_insert INSERT ON t BEGIN SELECT 1; END
            SQL);
        $look = "SELECT rowid FROM search UNION ALL SELECT id FROM search_terms
            UNION ALL SELECT name FROM sqlite_temp_master WHERE type = 'trigger'";

        self::assertEquals(array_fill(0, 2, [[42], [7], ['search_insert']]), [$run($look), $run($look)]);
    }

    /** Runs SQL, each time in a borrow of its own. */
    private function runnerOn(string $setUp): Closure
    {
        $open = function () use ($setUp) {
            ($pdo = new PDO("sqlite:{$this->folder->path}/test.db"))->exec($setUp);

            return $pdo;
        };
        $pool = PdoConnection::pool($open, [], new PhpStack());

        return fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
    }
}
