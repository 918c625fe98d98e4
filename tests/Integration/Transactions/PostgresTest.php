<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Transactions;

use PDOException;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

final class PostgresTest extends ServerCases
{
    protected const SERVER = Postgres::class;
    protected const EXTENSIONS = ['pdo_pgsql'];
    protected const FAILURE = PDOException::class;
    protected const HOOK = 'SWOOLE_HOOK_PDO_PGSQL';

    protected function source(int $port): string
    {
        return "new PDO('pgsql:host=127.0.0.1;port=$port;dbname=postgres;user=pool;options=-cdeadlock_timeout=20')";
    }

    protected function collide(object $handle): void
    {
        $handle->exec("DO 'BEGIN RAISE serialization_failure; END'");
    }

    public function testACommitWhoseOutcomeIsUnknownIsNotRetried(): void
    {
        self::assertThrows(PDOException::class, function () use (&$attempts) {
            $this->db->transaction(function (object $pdo) use (&$attempts) {
                $attempts++;
                $this->open()->exec(
                    "SELECT pg_terminate_backend({$pdo->query('SELECT pg_backend_pid()')->fetchColumn()}, 9000)"
                );
            }, attempts: 3);
        });

        self::assertSame(1, $attempts);
    }
}
