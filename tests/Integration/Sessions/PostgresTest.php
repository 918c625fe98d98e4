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
