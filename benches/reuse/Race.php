<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use Generator;
use PDO;
use RuntimeException;
use WindwalkerPool\Benches\Host\Run;
use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

/** A page of one query, with each way to get its session in turn. */
final class Race
{
    private const WORKERS = 4;
    private const LAPS = 9;
    private const SECONDS_A_LAP = 0.3;
    private const MYSQL_TLS = [1011 => 'DEFAULT', 1014 => 0];

    public function __construct(private Postgres $postgres, private MariaDb $mariaDb)
    {
    }

    /** @return Generator<string, array<string, float>> Requests a second, by contender. */
    public function rows(): Generator
    {
        $postgres = static fn (int $port, string $mode): array
            => ['dsn' => "pgsql:host=127.0.0.1;port=$port;dbname=postgres;sslmode=$mode", 'sql' => 'SELECT 1'];
        $bouncer = new PgBouncer($this->postgres);
        yield 'PostgreSQL with SCRAM'
            => self::race($postgres($this->postgres->port, 'disable'), $postgres($bouncer->port, 'disable'));
        $bouncer->stop();
        yield 'PostgreSQL with SCRAM and TLS' => self::race($postgres($this->postgres->port, 'require'));

        $grant = "GRANT ALL ON *.* TO web@'127.0.0.1' IDENTIFIED BY '" . Database::PASSWORD . "'";
        (new PDO($this->mariaDb->address()))->exec($grant);
        $mariaDb = ['dsn' => "mysql:host=127.0.0.1;port={$this->mariaDb->port};dbname=mysql", 'sql' => 'SELECT 1'];
        yield 'MariaDB' => self::race($mariaDb);
        yield 'MariaDB with TLS' => self::race($mariaDb + ['options' => self::MYSQL_TLS]);
    }

    /**
     * @param array<string, mixed> $request
     * @param ?array<string, mixed> $throughBouncer
     * @return array<string, float>
     */
    private static function race(array $request, ?array $throughBouncer = null): array
    {
        [$on, $off] = [new Site(true, self::WORKERS), new Site(false, self::WORKERS)];
        $contenders = [
            'reuse' => [$on, $request],
            'plain' => [$off, $request],
            'persistent' => [$off, array_replace_recursive($request, ['options' => [PDO::ATTR_PERSISTENT => 1]])],
            ...($throughBouncer ? ['PgBouncer' => [$off, $throughBouncer]] : []),
        ];
        $rates = [];
        foreach (range(-1, self::LAPS) as $lap) {
            foreach ($contenders as $name => [$site, $request]) {
                $count = 5 * self::WORKERS + (int) (($rates[$name][$lap - 1] ?? 0) * self::SECONDS_A_LAP);
                $began = hrtime(true);
                $served = count($site->load(array_fill(0, $count, $request), self::WORKERS));
                $rates[$name][$lap] = $count / (hrtime(true) - $began) * 1e9;
                $served === $count || throw new RuntimeException("$name failed:\n{$site->fpm->log()}");
            }
        }

        // The first two laps warm up, and find how long a lap must be.
        return array_map(static fn (array $laps): float => Run::percentile(array_slice($laps, 2), 50), $rates);
    }
}
