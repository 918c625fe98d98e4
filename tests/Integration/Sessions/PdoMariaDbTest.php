<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Sessions;

use PDO;

class PdoMariaDbTest extends MysqlSessionCases
{
    protected function connect(string $database, bool $isCompressed = false): object
    {
        $options = [PDO::MYSQL_ATTR_COMPRESS => $isCompressed];

        return new PDO("mysql:host=127.0.0.1;port={$this->port()};user=root;dbname=$database", options: $options);
    }

    protected function dirt(): array
    {
        return parent::dirt() + self::attributeDirt([
            PDO::ATTR_EMULATE_PREPARES => false,
            PDO::ATTR_FETCH_TABLE_NAMES => true,
            PDO::MYSQL_ATTR_USE_BUFFERED_QUERY => false,
            PDO::ATTR_AUTOCOMMIT => false,
        ]);
    }

    protected function probes(): array
    {
        $attributes = [PDO::ATTR_EMULATE_PREPARES, PDO::MYSQL_ATTR_USE_BUFFERED_QUERY, PDO::ATTR_AUTOCOMMIT];

        // The first call forgets the last error, and the first query the last id.
        return ['first' => fn (PDO $pdo) => [$pdo->errorInfo()[1], $pdo->lastInsertId(), $pdo->quote('\\')]]
            + self::attributeProbes(...$attributes)
            + parent::probes();
    }
}
