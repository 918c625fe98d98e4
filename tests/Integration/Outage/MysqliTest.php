<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Outage;

use mysqli;
use Windwalker\Pool\Driver\MysqliConnection;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;

final class MysqliTest extends OutageCases
{
    protected const SERVER = MariaDb::class;
    protected const CONNECTION = MysqliConnection::class;
    protected const EXTENSION = 'mysqli';
    protected const HOOK = 'SWOOLE_HOOK_TCP';
    /** The server speaks first. */
    protected const GREETING = '';

    protected function open(?int $timeout): object
    {
        $link = new mysqli();
        $link->options(MYSQLI_OPT_READ_TIMEOUT, $timeout ?? 60);
        $link->real_connect('127.0.0.1', 'root', port: self::$server->port);

        return $link;
    }

    protected function query(object $handle): bool
    {
        return $handle->query('SELECT 6 * 7')->fetch_column() === '42';
    }
}
