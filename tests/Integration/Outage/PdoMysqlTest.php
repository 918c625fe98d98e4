<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Outage;

use PDO;
use Windwalker\Pool\Driver\PdoConnection;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;

final class PdoMysqlTest extends OutageCases
{
    protected const SERVER = MariaDb::class;
    protected const CONNECTION = PdoConnection::class;
    protected const EXTENSION = 'pdo_mysql';
    protected const HOOK = 'SWOOLE_HOOK_TCP';
    /** The server speaks first. */
    protected const GREETING = '';

    protected function open(?int $timeout): object
    {
        ini_set('mysqlnd.net_read_timeout', (string) ($timeout ?? 60));
        try {
            return new PDO(self::$server->address());
        } finally {
            ini_restore('mysqlnd.net_read_timeout');
        }
    }

    protected function query(object $handle): bool
    {
        return $handle->query('SELECT 6 * 7')->fetchColumn() === 42;
    }
}
