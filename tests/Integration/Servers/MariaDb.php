<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

use PDO;
use WindwalkerPool\Tests\Support\Eventually;

class MariaDb extends Database
{
    public const DRIVER = 'pdo_mysql';
    /** Whether an XA transaction leaves its session at `XA PREPARE`, and not only when the session ends. */
    public const DETACHES_AT_PREPARE = false;

    public static function program(): ?string
    {
        return self::find('mariadbd');
    }

    /** While the session that prepared it is still closing, MariaDB can accept the commit and not apply it. */
    public static function commitPrepared(PDO $admin, string $xid): void
    {
        $transactions = fn () => $admin->query('SHOW ENGINE INNODB STATUS')->fetchColumn(2);
        if (!static::DETACHES_AT_PREPARE) {
            Eventually::holds(fn () => preg_match('/\(PREPARED\) .* recovered trx/', $transactions()) === 1);
        }
        $admin->exec("XA COMMIT '$xid'");
    }

    public function address(): string
    {
        return "mysql:host=127.0.0.1;port=$this->port;user=root;dbname=mysql";
    }

    public function sessions(): array
    {
        $sql = "SELECT id FROM information_schema.processlist WHERE db = 'mysql'";

        return $this->admin()->query($sql)->fetchAll(PDO::FETCH_COLUMN);
    }

    public function kill(int $session): void
    {
        $admin = $this->admin();
        // The session may have ended by itself.
        $admin->setAttribute(PDO::ATTR_ERRMODE, PDO::ERRMODE_SILENT);
        $admin->exec("KILL $session");
    }

    protected function prepare(): void
    {
        $this->runToEnd(['mariadb-install-db', ...$this->storage(), '--auth-root-authentication-method=normal']);
    }

    protected function arguments(): array
    {
        return [...$this->storage(), '--bind-address=127.0.0.1', "--port=$this->port", '--socket=socket'];
    }

    /** A server that starts deletes the temporary tables in its tmpdir, be they another's. */
    protected function folders(): array
    {
        return ['--no-defaults', "--datadir={$this->folder->path}/data", "--tmpdir={$this->folder->path}"];
    }

    protected function storage(): array
    {
        return [...$this->folders(), '--innodb-log-file-size=8M'];
    }

    private function admin(): PDO
    {
        return new PDO("mysql:host=127.0.0.1;port=$this->port;user=root");
    }
}
