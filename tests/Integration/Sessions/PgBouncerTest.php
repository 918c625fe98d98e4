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

    public function testInTransactionModeAReleaseChangesNothingOfTheSharedSession(): void
    {
        $bouncer = new PgBouncer(poolSize: 1, settings: 'pool_mode = transaction');
        $other = new PDO($bouncer->address(), options: [PDO::ATTR_EMULATE_PREPARES => true]);
        $other->exec("CREATE ROLE app; SET work_mem = '7MB'; SET ROLE app");
        $pool = PdoConnection::pool(fn () => new PDO($bouncer->address()), [], new PhpStack())->setLogger($this->log);
        foreach (['SELECT 1', 'BEGIN; SELECT 1'] as $sql) {
            $pool->withConnection(fn ($db) => $db->get()->exec($sql));
        }

        self::assertSame([['app', '7MB']], self::apply("SELECT current_user, current_setting('work_mem')", $other));
        self::assertSame(1, $pool->stats()->created);
    }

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
