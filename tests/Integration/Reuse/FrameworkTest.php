<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\MariaDb;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Support\TestCase;

/** Laravel's database layer and Doctrine DBAL, as Debian ships them. */
final class FrameworkTest extends TestCase
{
    public static function servers(): array
    {
        return [[Postgres::class, 'pgsql', 'pool', 'postgres'], [MariaDb::class, 'mysql', 'root', 'mysql']];
    }

    /** @dataProvider servers */
    public function testAPageIsTheSameWithReuseOnAndOff(string $class, string $driver, string $user, string $db): void
    {
        self::skipUnless($class::program() && extension_loaded($class::DRIVER), "It needs $class and its driver");
        $server = new $class();
        $client = new Client($driver, $server->port, user: $user, password: '', database: $db);
        foreach (['laravel' => 'Illuminate/Database', 'doctrine' => 'Doctrine/DBAL'] as $page => $package) {
            self::skipUnless((bool) stream_resolve_include_path("$package/autoload.php"), "$package is not installed");
            $file = var_export(__DIR__ . "/pages/$page.php", true);
            $code = "require '$package/autoload.php'; return require $file;";
            [$off, $on] = [new Application($client, ['' => 'off']), new Application($client, ['host_max_size' => 2])];
            $expected = $off->run($code);

            self::assertSame(['kept'], $expected['rows'], $page);
            self::assertSame([$expected, $expected, $expected], [$on->run($code), $on->run($code), $on->run($code)]);
            self::assertGreaterThan($on->stats()['created'], $on->stats()['borrows']);
        }
    }
}
