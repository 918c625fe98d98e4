<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Outage;

use PDO;
use Windwalker\Pool\Driver\PdoConnection;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

final class PostgresTest extends OutageCases
{
    protected const SERVER = Postgres::class;
    protected const CONNECTION = PdoConnection::class;
    protected const EXTENSION = 'pdo_pgsql';
    protected const HOOK = 'SWOOLE_HOOK_PDO_PGSQL';
    protected const HAS_READ_TIMEOUT = false;
    /** Asks whether the server has TLS. */
    protected const GREETING = "\0\0\0\x08\x04\xd2\x16\x2f";

    public function testTheDriversOwnTimeoutOpensTheBreakerOnAFrozenServer(): void
    {
        self::skipUnless(!defined(self::HOOK), "Swoole's PostgreSQL driver replaces PHP's, and ignores ATTR_TIMEOUT");
        parent::testTheDriversOwnTimeoutOpensTheBreakerOnAFrozenServer();
    }

    protected function open(?int $timeout): object
    {
        return new PDO(self::$server->address(), options: [PDO::ATTR_TIMEOUT => $timeout ?? 60]);
    }

    protected function query(object $handle): bool
    {
        return $handle->query('SELECT 6 * 7')->fetchColumn() === 42;
    }
}
