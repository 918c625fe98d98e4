<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

/** Oracle's MySQL, which Debian lacks. MYSQLD names its server program. */
final class Mysql extends MariaDb
{
    public const DETACHES_AT_PREPARE = true;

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
        return [...$this->folders(), '--mysqlx=OFF', '--skip-log-bin'];
    }
}
