<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use PDO;
use PDOException;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

final class PgBouncerTest extends PostgresTest
{
    protected const SERVER = PgBouncer::class;

    public function testTheBreakerOpensWhenPostgresIsDownBehindIt(): void
    {
        $bouncer = new PgBouncer($postgres = new Postgres(), settings: 'query_wait_timeout = 0.2');
        (new PDO($bouncer->address()))->exec('SELECT 1');
        $postgres->stop();
        $pool = PdoConnection::pool(fn () => new PDO($bouncer->address()), ['breakerThreshold' => 2], new PhpStack());
        $pool->setLogger($this->log);

        self::assertThrows(PDOException::class, $pool->getConnection(...));
        self::assertThrows(PDOException::class, $pool->getConnection(...));
        self::assertTrue($pool->stats()->breakerOpen);
    }
}
