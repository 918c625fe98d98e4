<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use WindwalkerPool\Tests\Integration\Servers\Mysql;

final class MysqliMysqlTest extends MysqliMariaDbTest
{
    protected const SERVER = Mysql::class;
}
