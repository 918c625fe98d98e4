<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Mysql;

final class MysqliMysqlTest extends PdoMariaDbTest
{
    protected const SERVER = Mysql::class;
    protected const DRIVER = 'mysqli';
}
