<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Transactions;

use mysqli;
use PDOException;
use Windwalker\Pool\Exception\ConnectionPoolException;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;
use WindwalkerPool\Tests\Support\Eventually;

class PdoMariaDbTest extends ServerCases
{
    protected const SERVER = MariaDb::class;
    protected const EXTENSIONS = ['pdo_mysql', 'mysqli'];
    protected const FAILURE = PDOException::class;
    protected const HOOK = 'SWOOLE_HOOK_TCP';

    protected function source(int $port): string
    {
        return "new PDO('mysql:host=127.0.0.1;port=$port;dbname=mysql', 'root')";
    }

    /** A real deadlock. The server ends the transaction that has written less. */
    protected function collide(object $handle): void
    {
        $other = new mysqli('127.0.0.1', 'root', '', 'mysql', self::server()->port);
        $other->query('BEGIN');
        $other->query('INSERT INTO ids SELECT seq FROM seq_100_to_199');
        $handle->query('INSERT INTO ids VALUES (99)');
        $other->query('INSERT INTO ids VALUES (99)', MYSQLI_ASYNC);
        $status = fn () => iterator_to_array($this->open()->query("SHOW STATUS LIKE 'Innodb_row_lock_current_waits'"));
        Eventually::holds(static fn () => $status()[0]['Value'] > 0);
        try {
            $handle->query('INSERT INTO ids VALUES (100)');
        } finally {
            $other->reap_async_query();
            $other->query('ROLLBACK');
        }
    }

    public function testNothingCommitsAfterADeadlockThatTheWorkHasCaught(): void
    {
        foreach ([$this->db->run(...), $this->db->transaction(...)] as $call) {
            self::assertThrows(ConnectionPoolException::class, fn () => $this->db->transaction(function () use ($call) {
                $this->add(1);
                self::assertThrows(static::FAILURE, fn () => $call($this->collide(...)), 'Deadlock');
                $this->add(2);
            }));
            $this->assertCommitted();
        }
    }
}
