<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Drivers;

use PDO;
use PDOException;
use Windwalker\Pool\Exception\ConnectionPoolException;
use WindwalkerPool\Tests\Support\Scratch;

final class SqliteDatabaseTest extends DatabaseCases
{
    protected const FAILURE = PDOException::class;

    private ?Scratch $folder = null;

    protected function open(): object
    {
        return new PDO(
            'sqlite:' . ($this->folder ??= new Scratch())->path . '/test.db',
            options: [PDO::ATTR_TIMEOUT => 0]
        );
    }

    protected function collide(object $handle): void
    {
        ($other = $this->open())->exec('BEGIN IMMEDIATE');
        $handle->exec('DELETE FROM ids');
    }

    public function testNothingCommitsOnceSqliteHasRolledBackTheWhole(): void
    {
        $error = self::assertThrows(ConnectionPoolException::class, fn () => $this->db->transaction(function () {
            $this->add(1);
            $conflict = fn () => $this->send('INSERT OR ROLLBACK INTO ids VALUES (1)');
            self::assertThrows(PDOException::class, fn () => $this->db->transaction($conflict));
            $this->add(2);
        }));

        self::assertInstanceOf(PDOException::class, $error->getPrevious());
        $this->assertCommitted();
    }
}
