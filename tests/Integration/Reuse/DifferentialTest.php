<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use PDO;
use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;
use WindwalkerPool\Tests\Integration\Servers\Mysql;
use WindwalkerPool\Tests\Integration\Servers\SecurePostgres;
use WindwalkerPool\Tests\Integration\Sessions\Dirt;
use WindwalkerPool\Tests\Support\TestCase;

/** The same traffic goes to two like servers, with reuse on and off. ROUNDS sets how much, and SEED which. */
final class DifferentialTest extends TestCase
{
    private const POSTGRES = Dirt::POSTGRES_SCHEMA . <<<'SQL'
        CREATE ROLE guest LOGIN PASSWORD 'x' IN ROLE app; CREATE TABLE items (id int PRIMARY KEY);
        GRANT ALL ON items TO guest
        SQL;

    private const MYSQL = Dirt::MYSQL_SCHEMA . <<<'SQL'
        ; CREATE TABLE shop.items (id int PRIMARY KEY); CREATE USER guest@'127.0.0.1' IDENTIFIED BY 'x';
        GRANT ALL ON shop.* TO guest@'127.0.0.1'; GRANT ALL ON tenant.* TO guest@'127.0.0.1'
        SQL;

    public static function servers(): array
    {
        return ['PostgreSQL' => [SecurePostgres::class], 'MariaDB' => [MariaDb::class], 'MySQL' => [Mysql::class]];
    }

    /** @return array{Database, Application} */
    private static function site(string $class, string $reuse): array
    {
        $server = new $class();
        $isPostgres = $server instanceof SecurePostgres;
        (new PDO($server->address()))->exec($isPostgres ? self::POSTGRES : self::MYSQL);
        $client = $isPostgres
            ? new Client('pgsql', $server->port)
            : new Client('mysql', $server->port, false, 'root', '');

        return [$server, new Application($client, ['' => $reuse], 3)];
    }

    /** What names the server or its folder is the same for both. */
    private static function visit(array $site, string $code, mixed $input): string
    {
        $seen = json_encode($site[1]->run($code, $input), JSON_PRETTY_PRINT | JSON_UNESCAPED_SLASHES);
        $own = [
            '/\b' . $site[0]->port . '\b/', '~/\S*pool-\w+~', '/\b\w{8}(-\w{4}){3}-\w{12}\b/', '/server_uid.*\n.*/'
        ];

        return preg_replace($own, '', $seen);
    }

    /** @dataProvider servers */
    #[DataProvider('servers')]
    public function testEveryResultAndErrorIsTheSameWithReuseOnAndOff(string $class): void
    {
        self::skipUnless($class::program() && extension_loaded($class::DRIVER), "It needs $class and its driver");
        $sites = [$off, $on] = [self::site($class, 'off'), self::site($class, 'on')];
        $traffic = new Traffic($class === SecurePostgres::class, $seed = (int) getenv('SEED'));
        $page = 'return require ' . var_export(__DIR__ . '/pages/traffic.php', true) . ';';
        $changePage = 'return Client::attempt(fn () => (bool) $client->open()->query($input));';

        foreach (range(1, 40 * (int) (getenv('ROUNDS') ?: 10)) as $number) {
            if (($change = $traffic->change()) && $traffic->chance(3)) {
                // From outside, a change may take max_lifetime to reach a session. A flush spares the test that wait.
                $on[1]->command('flush');
                array_map(fn ($it) => Client::attempt(fn () => (new PDO($it[0]->address()))->exec($change)), $sites);
            } elseif ($change) {
                self::assertSame(self::visit($off, $changePage, $change), self::visit($on, $changePage, $change));
            }
            $request = $traffic->request();
            $story = "Seed $seed, request $number: " . json_encode([$change, $request]);
            self::assertSame(self::visit($off, $page, $request), self::visit($on, $page, $request), $story);
        }

        self::assertGreaterThan($on[1]->stats()['created'] * 1.2, $on[1]->stats()['borrows'], 'Little was reused');
        self::assertSame([[], ''], [$on[1]->faults(), $on[1]->errors()]);
    }
}
