<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Drivers;

use PDO;
use Windwalker\Pool\Driver\PdoConnection;

final class PdoMysqlTest extends MysqlCases
{
    protected function unreadResults(): array
    {
        return [
            fn (PDO $pdo) => $pdo->query('SELECT 1; SELECT 2'),
            function (PDO $pdo) {
                $pdo->setAttribute(PDO::MYSQL_ATTR_USE_BUFFERED_QUERY, false);

                return $pdo->query('SELECT 1 UNION SELECT 2');
            },
        ];
    }

    public function testTheAutocommitAttributeIsRestoredWithOrWithoutMultipleStatements(): void
    {
        foreach ([true, false] as $many) {
            $options = [PDO::MYSQL_ATTR_MULTI_STATEMENTS => $many];
            $db = new PdoConnection(fn () => new PDO($this->dsn(), options: $options));
            $pdo = $db->get();
            $pdo->setAttribute(PDO::ATTR_AUTOCOMMIT, false);
            self::send($pdo, 'LOCK TABLES t WRITE', 'INSERT INTO t VALUES (1)');
            $db->reset();

            self::assertTrue((bool) $pdo->getAttribute(PDO::ATTR_AUTOCOMMIT));
            self::assertSame('1', self::value($pdo, 'SELECT @@autocommit'));
            $this->assertCommitted([]);
        }
    }
}
