<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use Closure;
use PDO;
use PDOException;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;
use WindwalkerPool\Tests\Integration\Servers\Relay;

/** What holds on MariaDB and on MySQL, through PDO and through mysqli. */
abstract class MysqlSessionCases extends ServerSessionCases
{
    protected const SERVER = MariaDb::class;
    protected const EXTENSIONS = ['pdo_mysql', 'mysqli'];

    abstract protected function connect(string $database, bool $isCompressed = false): object;

    protected function setUp(): void
    {
        parent::setUp();
        (new PDO(self::server()->address()))->exec(Dirt::MYSQL_SCHEMA);
    }

    protected function open(): object
    {
        $setUp = "SET time_zone = '+09:00', sql_mode = 'ANSI_QUOTES', max_sort_length = 2000; SET ROLE clerk";
        self::apply("$setUp; SET NAMES utf8mb4 COLLATE utf8mb4_bin", $handle = $this->connect('shop'));

        return $handle;
    }

    protected function onConnect(object $handle): void
    {
        self::apply("SET @region = 'eu'", $handle);
    }

    protected function dirt(): array
    {
        return Dirt::MYSQL;
    }

    protected function probes(): array
    {
        return Dirt::MYSQL_PROBES;
    }

    public function testASessionWithAPasswordIsNeverLoggedInAgainWithAWrongOne(): void
    {
        $admin = new PDO(self::server()->address());
        $admin->exec("CREATE USER IF NOT EXISTS keyed@'127.0.0.1' IDENTIFIED BY 'a long password'");
        $admin->exec("GRANT ALL ON other.* TO keyed@'127.0.0.1'");
        $refusals = fn () => $admin->query("SHOW GLOBAL STATUS LIKE 'Access_denied_errors'")->fetchColumn(1);
        $before = $refusals();
        $open = fn () => new PDO("mysql:host=127.0.0.1;port={$this->port()}", 'keyed', 'a long password');
        $pool = PdoConnection::pool($open, [], new PhpStack());
        $run = fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
        $run('USE other');

        self::assertSame([[[null]], $before], [$run('SELECT DATABASE()'), $refusals()]);
    }

    /** Runs each statement in a borrow of its own, as an account without rights over the server. */
    private function runnerFor(string $user, string $limits = ''): Closure
    {
        $account = "$user@'127.0.0.1'";
        (new PDO(self::server()->address()))->exec("CREATE USER $account $limits; GRANT ALL ON shop.* TO $account");
        $open = fn () => new PDO("mysql:host=127.0.0.1;port={$this->port()};dbname=shop", $user, '');
        $pool = PdoConnection::pool($open, [], new PhpStack())->setLogger($this->log);

        return fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
    }

    public function testEveryBorrowerFindsWhatInitConnectHasSet(): void
    {
        $admin = new PDO(self::server()->address());
        try {
            foreach (['@tenant', '@@max_sort_length'] as $it) {
                $admin->exec("SET GLOBAL init_connect = 'SET $it = 777'");
                $run = $this->runnerFor('hooked' . strlen($it));
                self::assertEquals([[[777]], [[777]]], [$run("SELECT $it"), $run("SELECT $it")], $it);
            }
        } finally {
            $admin->exec("SET GLOBAL init_connect = ''");
        }
    }

    public function testASessionThatHasBeenResetStillCountsTowardsItsAccountsLimit(): void
    {
        ($run = $this->runnerFor('limited', 'WITH MAX_USER_CONNECTIONS 1'))('SET @tenant = 1');

        self::assertSame([[null]], $run('SELECT @tenant'));
        $second = fn () => new PDO("mysql:host=127.0.0.1;port={$this->port()}", 'limited', '');
        self::assertThrows(PDOException::class, $second, 'max_user_connections');
    }

    public function testTheSocketDoesNotKeepABorrowersWriteTimeOut(): void
    {
        $pool = PdoConnection::pool(fn () => new PDO(self::server()->address()), [], new PhpStack());
        $pool->withConnection(fn ($db) => $db->get()->exec('SET net_write_timeout = 1, net_retry_count = 1'));

        self::assertSame(30, $pool->withConnection(function ($db) {
            $db->get()->setAttribute(1000, false);
            $rows = $db->get()->query("SELECT REPEAT('x', 1000000) FROM information_schema.collations LIMIT 30");
            usleep(2_500_000);

            return count($rows->fetchAll(PDO::FETCH_COLUMN));
        }));
    }

    public function testAProxyThatTakesOneCommandAtATimeGetsThemSo(): void
    {
        $proxy = new Relay(self::server(), isLikeProxySql: true);
        $open = fn () => new PDO(self::server()->address() . ";port=$proxy->port");
        $pool = PdoConnection::pool($open, [], new PhpStack());
        $run = fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
        $run('SET @tenant = 1');

        self::assertSame([[[null]], 1], [$run('SELECT @tenant'), $pool->stats()->created]);
    }

    public function testASessionThatBeganInNoDatabaseEndsInNoneWithOrWithoutCompression(): void
    {
        foreach ([false, true] as $isCompressed) {
            $pool = (static::CONNECTION)::pool(fn () => $this->connect('', $isCompressed), [], new PhpStack());
            $run = fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
            $run('USE other; SET @tenant = 1');

            self::assertSame([[null, null]], $run('SELECT DATABASE(), @tenant'));
            self::assertSame($isCompressed ? 2 : 1, $pool->stats()->created);
        }
    }

    public function testAPreparedXaTransactionCanBeCommittedByAnotherSession(): void
    {
        $admin = new PDO(self::server()->address());
        $admin->exec("DROP PROCEDURE IF EXISTS shop.keep; CREATE PROCEDURE shop.keep() BEGIN
            XA START 'kept'; INSERT INTO u VALUES (71); XA END 'kept'; XA PREPARE 'kept'; END");
        $statements = "XA START 'kept'; INSERT INTO u VALUES (71); XA END 'kept'; xa/* both */prepare 'kept'";
        foreach ([[$statements, null], [$statements, fn () => null], ['CALL keep()', null]] as [$sql, $onReset]) {
            $pool = (static::CONNECTION)::pool(fn () => $this->connect('shop'), compact('onReset'), new PhpStack());
            $pool->setLogger($this->log);
            $run = fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
            $run($sql);
            self::server()::commitPrepared($admin, 'kept');
            $run('INSERT INTO u VALUES (72)');

            self::assertSame(2, $admin->exec('DELETE FROM shop.u WHERE id > 70'));
            self::assertSame([], $this->log->messages['warning']);
        }
    }

    public function testNoProfileOrTraceShowsAnEarlierBorrowersQueries(): void
    {
        $records = [
            'SET profiling = 1' => 'SHOW PROFILES',
            "/**/ SET @n = 1, OPTIMIZER_TRACE='enabled=on'" => 'SELECT 1 FROM information_schema.optimizer_trace',
        ];
        foreach ($records as $start => $read) {
            $pool = (static::CONNECTION)::pool(fn () => $this->connect('shop'), [], new PhpStack());
            $run = fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
            $run("SELECT 'profiling is only a word here'");
            self::assertSame(1, count($pool));
            $run("$start; SELECT 'a secret' FROM u");

            self::assertSame([], $run($read), $start);
        }
    }

    public function testAProfileThatTheSetUpBeginsIsNotPassedOn(): void
    {
        $open = function () {
            self::apply('SET profiling = 1', $handle = $this->connect('shop'));

            return $handle;
        };
        $pool = (static::CONNECTION)::pool($open, [], new PhpStack());
        $run = fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
        $run("SELECT 'a secret'");

        self::assertStringNotContainsString('a secret', json_encode($run('SHOW PROFILES')));
    }
}
