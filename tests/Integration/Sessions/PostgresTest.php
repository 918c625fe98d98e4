<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use PDO;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

class PostgresTest extends ServerSessionCases
{
    protected const SERVER = Postgres::class;
    protected const EXTENSIONS = ['pdo_pgsql'];

    private const DISABLE_PREPARES = 1000;

    protected function setUp(): void
    {
        parent::setUp();
        (new PDO(self::server()->address()))->exec(<<<'SQL'
            DROP TABLE IF EXISTS orders; DROP SEQUENCE IF EXISTS ids; DROP ROLE IF EXISTS app;
            CREATE ROLE app; CREATE SEQUENCE ids; CREATE TABLE orders AS SELECT 'first' AS tenant;
            ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own ON orders USING (tenant = current_setting('app.tenant', true));
            GRANT ALL ON orders, ids TO app;
            SQL);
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
        return [
            'tenant' => "SET app.tenant = 'first'",
            'setting of onConnect' => "SELECT set_config('app.region', 'us', false)",
            'search path' => 'SET search_path = pg_catalog, public',
            'time zone' => 'RESET TIME ZONE',
            'time-out' => "SET statement_timeout = '1h'",
            'isolation' => 'SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE',
            'encoding' => "SET client_encoding = 'LATIN1'",
            'quoting' => 'SET standard_conforming_strings = off',
            'temporary table' => 'CREATE TEMP TABLE scratch (id int)',
            'advisory lock' => 'SELECT pg_advisory_lock(1), pg_advisory_lock_shared(2)',
            'cursor' => 'DECLARE rows CURSOR WITH HOLD FOR SELECT 1',
            'prepared statement' => fn (PDO $pdo) => $pdo->exec('PREPARE mine AS SELECT 1'),
            'sequence' => "SELECT nextval('ids')",
            'listener' => 'LISTEN news',
            'notification' => 'LISTEN news; NOTIFY news; UNLISTEN news',
            'role' => 'RESET ROLE',
            'identity' => 'SET SESSION AUTHORIZATION app',
            ...self::attributeDirt([PDO::ATTR_EMULATE_PREPARES => true, self::DISABLE_PREPARES => true]),
            'transaction' => 'BEGIN',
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
        return self::attributeProbes(PDO::ATTR_EMULATE_PREPARES, self::DISABLE_PREPARES) + [
            'identity' => 'SELECT current_user, session_user',
            'settings' => 'SELECT name, setting FROM pg_settings',
            // A setting that a session has once had reads as empty, where it read as null.
            'own settings' => "SELECT nullif(current_setting('app.tenant', true), ''), current_setting('app.region')",
            'rows of a tenant' => 'SELECT * FROM public.orders',
            'temporary table' => "SELECT to_regclass('pg_temp.scratch')",
            'locks' => "SELECT objid FROM pg_locks WHERE locktype = 'advisory'",
            'cursors' => "SELECT name FROM pg_cursors WHERE name <> ''",
            'prepared statements' => 'SELECT name FROM pg_prepared_statements WHERE from_sql',
            'sequence' => 'SELECT lastval()',
            'listeners' => 'SELECT pg_listening_channels()',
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
}
