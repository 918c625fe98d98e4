<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Support\TestCase;

/** Workers are killed, stopped and reloaded while sessions move between them. Each of ROUNDS has twenty such faults. */
final class ChaosTest extends TestCase
{
    private const LIMIT = 3;

    /** It answers with its session, when it had that, its input as the server returned it, and any dirt. */
    private const PAGE = <<<'PHP'
        $db = $client->open();
        $began = hrtime(true);
        [$read, $soil] = $client->driver === 'pgsql'
            ? ["pg_backend_pid(), current_setting('work_mem') <> '4MB'", "SET work_mem = '7MB'"]
            : ['CONNECTION_ID(), @tenant IS NOT NULL', 'SET @tenant = 1'];
        ($statement = $db->prepare("SELECT $read, lower(?)"))->execute([$input]);
        [$id, $isDirty, $echo] = $statement->fetch(PDO::FETCH_NUM);
        $db->exec($soil);
        $input % 2 && $db->exec('BEGIN');
        return ['id' => $id, 'from' => $began, 'to' => hrtime(true), 'isRight' => !$isDirty && $echo === "$input"];
        PHP;

    public static function servers(): array
    {
        return [[Postgres::class, 'pgsql', 'pool'], [MariaDb::class, 'mysql', 'root']];
    }

    /** The most of these spans that cover one moment. */
    private static function mostAtOnce(array $spans): int
    {
        $changes = array_merge(...array_map(static fn (array $it) => [[$it['from'], 1], [$it['to'], -1]], $spans));
        sort($changes);
        $open = 0;

        return max(array_map(function (array $change) use (&$open) {
            return $open += $change[1];
        }, $changes));
    }

    /** @dataProvider servers */
    public function testNoSessionIsSharedOrDirtyAndNoPlaceIsLostOrAdded(
        string $class,
        string $driver,
        string $user
    ): void {
        self::skipUnless(Fpm::program() && $class::program() && extension_loaded($class::DRIVER), 'It needs PHP-FPM');
        $server = new $class();
        $client = new Client($driver, $server->port, user: $user, password: '');
        $app = new Application($client, ['host_max_size' => self::LIMIT], 8);
        [$page, $sessions] = [$app->page(self::PAGE), []];

        foreach (range(1, 4 * (int) (getenv('ROUNDS') ?: 5)) as $wave) {
            $strikes = array_map(static fn (int $worker) => sprintf(
                "sleep 0.0%02d; kill -%s $worker; (sleep 0.%02d; kill -CONT $worker) &",
                random_int(0, 20),
                ['KILL', 'STOP', 'QUIT', 'TERM'][random_int(0, 3)],
                random_int(1, 15),
            ), array_slice($app->server->workers(), random_int(0, 3), 5));
            $striker = proc_open(['sh', '-c', implode("\n", [...$strikes, 'wait'])], [2 => ['null']], $pipes);
            $bodies = array_filter($app->server->requestAll($page, array_map($app->query(...), range(1, 120)), 5));
            proc_close($striker);
            $wave % 4 || $app->server->reload();

            self::assertGreaterThan(100, count($bodies), $app->errors());
            foreach (array_map(static fn (string $body) => json_decode($body, true), $bodies) as $answer) {
                self::assertTrue($answer['isRight']);
                $sessions[$answer['id']][] = $answer;
            }
        }

        $life = static fn (array $uses) => [
            'from' => min(array_column($uses, 'from')), 'to' => max(array_column($uses, 'to'))
        ];
        self::assertSame(1, max(array_map(self::mostAtOnce(...), $sessions)), 'Two requests have shared a session');
        self::assertSame(self::LIMIT, self::mostAtOnce(array_values(array_map($life, $sessions))));
        $all = 'return count(array_map(fn () => $client->open(), range(1, $input)));';
        self::assertSame([self::LIMIT, [], ''], [$app->run($all, self::LIMIT), $app->faults(), $app->errors()]);
    }
}
