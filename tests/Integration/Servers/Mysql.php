<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use PDO;

/** Oracle's MySQL, which Debian lacks. MYSQLD names its server program. */
final class Mysql extends MariaDb
{
    /** MySQL detaches a transaction from its session when it is prepared. */
    public static function commitPrepared(PDO $admin, string $xid): void
    {
        $admin->exec("XA COMMIT '$xid'");
    }

    public static function program(): ?string
    {
        return getenv('MYSQLD') ?: null;
    }

    protected function prepare(): void
    {
        $this->runToEnd([self::program(), ...$this->storage(), '--initialize-insecure']);
    }

    protected function storage(): array
    {
        return ['--no-defaults', "--datadir={$this->folder->path}/data", '--mysqlx=OFF', '--skip-log-bin'];
    }
}
