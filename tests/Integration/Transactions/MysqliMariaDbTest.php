<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Transactions;

use mysqli_sql_exception;
use Windwalker\Pool\Driver\MysqliConnection;

final class MysqliMariaDbTest extends PdoMariaDbTest
{
    protected const CONNECTION = MysqliConnection::class;
    protected const FAILURE = mysqli_sql_exception::class;

    protected function source(int $port): string
    {
        return "new mysqli('127.0.0.1', 'root', '', 'mysql', $port)";
    }
}
