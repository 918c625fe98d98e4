<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use PDO;

class Postgres extends Database
{
    public const DRIVER = 'pdo_pgsql';
    protected const STOP_SIGNAL = SIGINT;

    public static function program(): ?string
    {
        return getenv('POSTGRES') ?: self::find('postgres');
    }

    public function address(): string
    {
        return "pgsql:host=127.0.0.1;port=$this->port;dbname=postgres;user=pool;application_name=pool";
    }

    public function sessions(): array
    {
        return $this->column("SELECT pid FROM pg_stat_activity WHERE application_name = 'pool'");
    }

    public function kill(int $session): void
    {
        $this->column("SELECT pg_terminate_backend($session)");
    }

    protected function prepare(): void
    {
        $this->runToEnd([dirname(self::program()) . '/initdb', '-D', 'data', '-A', 'trust', '-U', 'pool', '--no-sync']);
    }

    protected function arguments(): array
    {
        return ['-D', 'data', '-F', '-h', '127.0.0.1', '-p', "$this->port", '-k', $this->folder->path];
    }

    private function column(string $sql): array
    {
        return (new PDO($this->address() . '_admin'))->query($sql)->fetchAll(PDO::FETCH_COLUMN);
    }
}
