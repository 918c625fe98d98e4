<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use PDO;
use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;
use WindwalkerPool\Tests\Integration\Servers\SecureMariaDb;
use WindwalkerPool\Tests\Integration\Servers\SecurePostgres;

/** The two servers. Each has a table `people`, and the users `web` and `user1` to `user100`. */
final class Servers
{
    public const NAMES = ['pgsql' => 'PostgreSQL', 'mysql' => 'MariaDB'];

    /** @var array{pgsql: SecurePostgres, mysql: SecureMariaDb} */
    public readonly array $byDriver;

    public function __construct()
    {
        $this->byDriver = ['pgsql' => new SecurePostgres(), 'mysql' => new SecureMariaDb()];
        $people = implode(', ', array_map(static fn (int $id): string => "($id, 'Person $id')", range(1, 100)));
        foreach ($this->byDriver as $driver => $server) {
            $admin = new PDO($server->address());
            $admin->exec("CREATE TABLE people (id int PRIMARY KEY, name text); INSERT INTO people VALUES $people");
            $create = $driver === 'pgsql'
                ? "CREATE ROLE %s LOGIN PASSWORD '%s'"
                : "GRANT ALL ON *.* TO %s@'127.0.0.1' IDENTIFIED BY '%s'";
            foreach ([...self::users(), ...($driver === 'mysql' ? ['web'] : [])] as $user) {
                $admin->exec(sprintf($create, $user, Database::PASSWORD));
            }
        }
    }

    /** @return list<string> */
    public static function users(): array
    {
        return array_map(static fn (int $number): string => "user$number", range(1, 100));
    }

    /** @return array<string, mixed> */
    public function request(string $driver, string $page): array
    {
        return ['page' => $page, 'driver' => $driver, 'port' => $this->byDriver[$driver]->port];
    }

    /** @return array<string, mixed> The part of a request that reaches it on its local socket, with no password. */
    public static function locally(PgBouncer $bouncer): array
    {
        return ['host' => $bouncer->socketFolder(), 'port' => $bouncer->port, 'database' => 'local'];
    }
}
