<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use PDO;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;

/** What holds on MariaDB and on MySQL, through PDO and through mysqli. */
abstract class MysqlSessionCases extends ServerSessionCases
{
    protected const SERVER = MariaDb::class;
    protected const EXTENSIONS = ['pdo_mysql', 'mysqli'];

    /** These describe the session itself, or its last statement. */
    private const OWN_VARIABLES = 'thread_id|timestamp|rand_seed|statement_id|last_gtid|warning_count';

    abstract protected function connect(string $database, bool $isCompressed = false): object;

    protected function setUp(): void
    {
        parent::setUp();
        (new PDO(self::server()->address()))->exec(<<<'SQL'
            CREATE DATABASE IF NOT EXISTS shop; CREATE DATABASE IF NOT EXISTS other;
            CREATE TABLE IF NOT EXISTS shop.t (id INT AUTO_INCREMENT PRIMARY KEY);
            CREATE TABLE IF NOT EXISTS shop.u (id INT);
            CREATE ROLE IF NOT EXISTS clerk; CREATE ROLE IF NOT EXISTS auditor;
            GRANT clerk TO root@localhost; GRANT auditor TO root@localhost
            SQL);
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
        return [
            'user variables' => "SET @tenant = 'first', @region = 'us'",
            'variable of the set-up' => 'SET time_zone = DEFAULT, max_sort_length = DEFAULT',
            'mode' => "SET sql_mode = 'NO_BACKSLASH_ESCAPES'",
            'checks' => 'SET foreign_key_checks = 0, unique_checks = 0',
            'character set' => 'SET NAMES latin1',
            'isolation' => 'SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE',
            'clock' => 'SET timestamp = 1000',
            'last id' => 'INSERT INTO shop.t VALUES ()',
            'temporary table' => 'CREATE TEMPORARY TABLE shop.scratch (id INT)',
            'named lock' => "SELECT GET_LOCK('job', 0)",
            'prepared statement' => "PREPARE mine FROM 'SELECT 1'",
            'handler' => 'HANDLER shop.u OPEN AS reader',
            'database' => 'USE other',
            'role' => 'SET ROLE auditor',
            'limit' => 'SET sql_select_limit = 0',
            'table lock' => 'LOCK TABLES shop.t WRITE',
            'autocommit' => 'SET autocommit = 0',
            'transaction' => 'BEGIN; INSERT INTO shop.u VALUES (1)',
        ];
    }

    protected function probes(): array
    {
        return [
            'variables' => "SHOW SESSION VARIABLES WHERE Variable_name NOT REGEXP '" . self::OWN_VARIABLES . "'",
            'state' => "SELECT @tenant, @region, DATABASE(), CURRENT_ROLE(), LAST_INSERT_ID(), IS_FREE_LOCK('job')",
            'clock' => 'SELECT UNIX_TIMESTAMP() > 1000',
            'rows' => 'SELECT * FROM shop.u',
            'temporary table' => 'SELECT * FROM shop.scratch',
            'prepared statement' => 'EXECUTE mine',
            'handler' => 'HANDLER reader READ FIRST',
        ];
    }

    public function testASessionThatBeganInNoDatabaseEndsInNoneWithOrWithoutCompression(): void
    {
        foreach ([false, true] as $isCompressed) {
            $pool = (static::CONNECTION)::pool(fn () => $this->connect('', $isCompressed), [], new PhpStack());
            $run = fn (string $sql) => $pool->withConnection(fn ($db) => self::apply($sql, $db->get()));
            $run('USE other; SET @tenant = 1');

            self::assertSame([[[null, null]], 1], [$run('SELECT DATABASE(), @tenant'), $pool->stats()->created]);
        }
    }
}
