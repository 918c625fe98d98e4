<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Drivers;

use mysqli;
use mysqli_driver;
use mysqli_sql_exception;
use Windwalker\Pool\Driver\MysqliConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;

final class MysqliTest extends MysqlCases
{
    protected const CONNECTION = MysqliConnection::class;
    protected const FAILURE = mysqli_sql_exception::class;

    /** As numbers, because this PHP may lack the constants. */
    public static function modes(): array
    {
        return ['off' => [0], 'error' => [1], 'strict' => [2], 'both' => [3], 'index' => [4], 'all' => [255]];
    }

    protected function tearDown(): void
    {
        extension_loaded('mysqli') && mysqli_report(MYSQLI_REPORT_ERROR | MYSQLI_REPORT_STRICT);
        parent::tearDown();
    }

    protected function source(int $mode): string
    {
        return "mysqli_report($mode) ? new mysqli('127.0.0.1', 'root', '', 'mysql', " . self::server()->port . ') : 0';
    }

    protected function modeOf(object $handle): int
    {
        return (new mysqli_driver())->report_mode;
    }

    protected function begin(object $handle): void
    {
        $handle->begin_transaction();
    }

    protected function unreadResults(): array
    {
        return [
            fn (mysqli $link) => $link->multi_query('SELECT 1; SELECT 2'),
            fn (mysqli $link) => $link->query('SELECT 1', MYSQLI_ASYNC),
            fn (mysqli $link) => $link->close(),
            function (mysqli $link) {
                self::send($link, 'BEGIN', 'INSERT INTO t VALUES (1)');

                return [$link, $link->query('SELECT 1', MYSQLI_ASYNC)];
            },
            fn (mysqli $link) => $link->query('SELECT 1', MYSQLI_USE_RESULT),
        ];
    }

    public function testAPersistentLinkIsRefused(): void
    {
        $db = new MysqliConnection(fn () => new mysqli('p:127.0.0.1', 'root', '', '', self::server()->port));

        self::assertThrows(ConnectionPoolException::class, $db->get(...), 'persistent');
    }

    public function testALinkThatFailedToConnectIsRefusedWithTheCause(): void
    {
        mysqli_report(MYSQLI_REPORT_OFF);
        $db = new MysqliConnection(fn () => @new mysqli('127.0.0.1', 'root', '', 'none', self::server()->port));

        self::assertThrows(ConnectionPoolException::class, $db->get(...), 'not connected: Unknown database');
    }
}
