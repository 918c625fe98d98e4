<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use PDO;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

class PostgresTest extends ServerSessionCases
{
    protected const SERVER = Postgres::class;
    protected const EXTENSIONS = ['pdo_pgsql'];

    private const DISABLE_PREPARES = 1000;

    protected function setUp(): void
    {
        parent::setUp();
        (new PDO(self::server()->address()))->exec(Dirt::POSTGRES_SCHEMA);
    }

    protected function open(): object
    {
        $pdo = new PDO(self::server()->address() . ";port={$this->port()}");
        $pdo->exec("SET search_path = \"it's\", public; SET TIME ZONE 'Asia/Tokyo'");

        return $pdo;
    }

    protected function onConnect(object $handle): void
    {
        $handle->exec("SET ROLE app; SET app.region = 'eu'");
    }

    protected function dirt(): array
    {
        return Dirt::POSTGRES + [
            'prepared statement' => fn (PDO $pdo) => $pdo->exec('PREPARE mine AS SELECT 1'),
            ...self::attributeDirt([PDO::ATTR_EMULATE_PREPARES => true, self::DISABLE_PREPARES => true]),
            'aborted transaction' => function (PDO $pdo) {
                try {
                    $pdo->exec('BEGIN; SELECT 1 / 0');
                } catch (\PDOException) {
                }
            },
        ];
    }

    protected function probes(): array
    {
        return self::attributeProbes(PDO::ATTR_EMULATE_PREPARES, self::DISABLE_PREPARES) + Dirt::POSTGRES_PROBES + [
            'notification' => fn (PDO $pdo) => (bool) $pdo->pgsqlGetNotify(PDO::FETCH_NUM),
        ];
    }

    public function testDiscardAllInOnResetDoesNotMakeTheNextBorrowerASuperuser(): void
    {
        foreach ([true, false] as $resetSession) {
            $onReset = fn ($db) => $db->get()->exec('DISCARD ALL');
            $pool = $this->newPool(compact('onReset', 'resetSession'));
            $user = fn () => $pool->withConnection(fn ($db) => self::apply('SELECT current_user', $db->get()));

            self::assertSame([[['app']], [['app']], 1], [$user(), $user(), $pool->stats()->created]);
        }
    }

    public function testWhatOpenMadeAndNoResetCanRestoreIsGoneForTheFirstBorrowerToo(): void
    {
        $open = fn () => ($pdo = $this->open())->exec('CREATE TEMP TABLE scratch (id int)') === false ? null : $pdo;
        $table = fn ($db) => self::apply($this->probes()['temporary table'], $db->get());

        self::assertSame([[null]], (static::CONNECTION)::pool($open)->withConnection($table));
    }

    public function testTheResetDoesNotWaitForOthersBecauseOfABorrowersDefaults(): void
    {
        $other = new PDO(self::server()->address());
        $other->exec('BEGIN ISOLATION LEVEL SERIALIZABLE; DELETE FROM orders');
        $pool = $this->newPool();
        $mode = 'SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY, DEFERRABLE';
        $pool->withConnection(fn ($db) => $db->get()->exec("SET statement_timeout = '9s'; $mode"));

        $isDeferrable = fn ($db) => self::apply('SHOW transaction_deferrable', $db->get());
        self::assertSame([[['off']], 1], [$pool->withConnection($isDeferrable), $pool->stats()->created]);
    }

    public function testALazyStatementWorksAndKeepsNoTransactionPastTheRelease(): void
    {
        self::skipUnless(PHP_VERSION_ID >= 80500, 'Only PHP 8.5 fetches rows lazily');
        $pool = $this->newPool();
        $kept = $pool->withConnection(function ($db) {
            $db->get()->exec('BEGIN; LOCK public.orders');
            $rows = $db->get()->prepare('SELECT generate_series(1, 1000)', [PDO::ATTR_PREFETCH => 0]);
            self::assertSame([true, 1], [$rows->execute(), $rows->fetchColumn()]);

            return $rows;
        });

        (new PDO(self::server()->address()))->exec("BEGIN; SET lock_timeout = '30s'; LOCK orders; COMMIT");
        unset($kept);
        self::assertSame([[1]], $pool->withConnection(fn ($db) => self::apply('SELECT 1', $db->get())));
    }

    public function testEveryBorrowerHasTheRoleThatALoginTriggerChose(): void
    {
        $admin = new PDO(self::server()->address());
        self::skipUnless((int) $admin->getAttribute(PDO::ATTR_SERVER_VERSION) >= 17, 'It needs PostgreSQL 17');
        self::skipUnless(!$this instanceof PgBouncerTest, 'PgBouncer does not log in again for each client');
        $admin->exec(Dirt::LOGIN_TRIGGER);
        try {
            $pool = PdoConnection::pool(fn () => new PDO(self::server()->address()), [], new PhpStack());
            $user = fn () => $pool->withConnection(fn ($db) => self::apply('SELECT current_user', $db->get()));
            self::assertSame([[['app']], [['app']]], [$user(), $user()]);
        } finally {
            $admin->exec('DROP EVENT TRIGGER greet');
        }
    }

    public function testAConnectionOfDblinkDoesNotReachTheNextBorrower(): void
    {
        self::skipUnless(!$this instanceof PgBouncerTest, 'PgBouncer keeps a session that its client has closed');
        (new PDO(self::server()->address()))->exec('CREATE EXTENSION IF NOT EXISTS dblink');
        $pool = PdoConnection::pool($this->open(...), [], new PhpStack());
        $run = fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
        $login = "'host=127.0.0.1 port={$this->port()} dbname=postgres user=' || current_user";

        self::assertSame([['OK']], $run("SELECT dblink_connect('remote', $login)"));
        self::assertSame([[null]], $run('SELECT dblink_get_connections()'));
    }

    public function testABackupThatABorrowerBeganEnds(): void
    {
        self::skipUnless(!$this instanceof PgBouncerTest, 'PgBouncer keeps a session that its client has closed');
        $pool = PdoConnection::pool($this->open(...), [], new PhpStack());
        $begin = fn ($db) => count(self::apply("SELECT pg_backup_start('', true)", $db->get()));

        self::assertSame([1, 1], [$pool->withConnection($begin), $pool->withConnection($begin)]);
    }
}
