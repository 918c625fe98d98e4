<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Host\Site;
use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\OnePerClass;
use WindwalkerPool\Tests\Integration\Servers\SecurePostgres;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\TestCase;

/** Many workers, on a server that admits eight sessions. */
final class LimitTest extends TestCase
{
    use OnePerClass;

    private const SERVER = SecurePostgres::class;
    private const EXTENSIONS = ['pdo_pgsql', 'posix'];

    /** It answers with its worker, the sessions that there are, and whether it found any dirt. */
    private const PAGE = <<<'PHP'
        $db = $client->open();
        [[$sessions, $dirt]] = Client::rows($db, "SELECT count(*), replace(current_setting('work_mem'), '4MB', '')
            FROM pg_stat_activity WHERE application_name = 'pool'");
        $db->exec("SET work_mem = '7MB'; BEGIN; SELECT pg_sleep(0.002)");
        match ($input) {
            'kill' => posix_kill(getmypid(), 9),
            'fatal error' => str_repeat('x', 1 << 30),
            'time limit' => posix_kill(getmypid(), 27) && usleep(1000),
            'exit' => exit,
            null => null,
        };
        return [getmypid(), $sessions, $dirt];
        PHP;

    private static function application(array $reuse, int $workers): Application
    {
        $server = self::$server ?? Site::admit(8, self::server());

        return new Application(new Client('pgsql', $server->port, user: 'pool'), $reuse, $workers);
    }

    protected function tearDown(): void
    {
        self::$server && Eventually::holds(static fn () => Client::attempt(self::server()->sessions(...)) === []);
    }

    private static function load(Application $app, array $inputs, int $atOnce): array
    {
        $bodies = $app->server->requestAll($app->page(self::PAGE), array_map($app->query(...), $inputs), $atOnce);

        return array_map(json_decode(...), array_filter($bodies));
    }

    public function testTwentyWorkersServeEveryRequestWithSixSessions(): void
    {
        $app = self::application(['host_max_size' => 6], 20);
        $load = static fn (int $requests, int $atOnce) => self::load($app, array_fill(0, $requests, null), $atOnce);
        $answers = [...$load(400, 20), ...$load(100, 1)];

        self::assertCount(500, $answers, $app->errors());
        self::assertSame([6, ['']], [max(array_column($answers, 1)), array_unique(array_column($answers, 2))]);
        self::assertGreaterThan(10, count(array_unique(array_column($answers, 0))));
        self::assertLessThan(50, $app->stats()['created']);
        self::assertSame([500, 0], [$app->stats()['borrows'], $app->stats()['createFailures']]);
    }

    public function testAFullServerHasAnotherWorkerCloseAParkedSession(): void
    {
        $app = self::application(['host_max_size' => 100], 4);
        $page = 'return $client->with(password: $input)->id();';
        $logins = array_map(static fn (int $n) => "login $n", range(1, 12));

        self::assertContainsOnly('int', array_map(fn ($it) => $app->run($page, $it), [...$logins, ...$logins]));
        self::assertGreaterThan(0, $app->stats()['dropped']['yielded']);
    }

    public function testTwoLoginsShareALimitAndNeitherStarves(): void
    {
        $app = self::application(['host_max_size' => 4], 12);
        $page = $app->page('$db = $client->with(password: $input)->open(); usleep(2000); return $input;');
        $queries = array_map(static fn (int $n) => $app->query($n % 10 ? 'often' : 'seldom'), range(1, 300));
        $served = array_count_values($app->server->requestAll($page, $queries, 12));

        self::assertEquals([['"often"' => 270, '"seldom"' => 30], 0], [$served, $app->stats()['timeouts']]);
    }

    public function testAPoolOfPhpFpmHasSettingsOfItsOwnAndItsBadOnesAreLogged(): void
    {
        self::skipUnless(Fpm::program() !== null, 'It needs PHP-FPM');
        self::application([], 1);
        $client = new Client('pgsql', self::server()->port);
        $lines = "php_admin_value[windwalker_pool.reuse]=pgsql\nphp_admin_value[windwalker_pool.reuse.host_max_size]=";
        $withLimit = static fn (string $limit) => new Application($client, ['' => 'off'], 1, $lines . $limit);
        [$good, $bad] = [$withLimit('2'), $withLimit('two')];

        self::assertSame([$good->id(), 2], [$good->id(), $good->stats()['maxSize']]);
        self::assertNotSame($bad->id(), $bad->id());
        self::assertSame(1, substr_count($bad->errors(), 'host_max_size must be a whole number'));
    }

    public function testATimeOutIsTheDriversErrorAndTheLogNamesTheHolder(): void
    {
        $app = self::application(['host_max_size' => 1, 'wait_timeout' => 0.2], 3);
        $flag = "{$app->folder->path}/held";
        $hold = '$db = $client->open(); touch($input); while (file_exists($input)) usleep(999); return getmypid();';
        $holder = $app->send($hold, $flag);
        Eventually::holds(static fn () => file_exists($flag));
        [$class, , $text] = $app->run('return Client::attempt($client->open(...));');
        unlink($flag);

        self::assertSame('PDOException', $class);
        self::assertStringContainsString('host_max_size is 1, and none came free in 0.2 s', $text);
        self::assertStringContainsString("{$app->server->receive($holder)} has 1", $app->errors());
        self::assertStringNotContainsString(Database::PASSWORD, $text . $app->errors());
        self::assertSame([1, 1, 0], [$app->stats()['waits'], $app->stats()['timeouts'], $app->stats()['waiting']]);
    }

    public function testNoFaultOfAWorkerOrTheServerLosesAPlaceOrLeavesDirt(): void
    {
        self::skipUnless(Fpm::program() !== null, 'It needs PHP-FPM to replace workers');
        $app = self::application(['host_max_size' => 4], 8);
        $faults = ['kill', 'fatal error', 'time limit', 'exit'];
        // Twenty faults in each round, and one of a worker's that is idle or waiting.
        foreach (range(1, (int) (getenv('ROUNDS') ?: 10)) as $round) {
            $inputs = array_merge(...array_fill(0, 5, [...$faults, null, null]));
            shuffle($inputs);
            $workers = $app->server->workers();
            $victim = $workers[array_rand($workers)];
            $signal = [SIGKILL, SIGSTOP, SIGQUIT, SIGTERM][$round % 4];
            $strike = "sleep 0.05; kill -$signal $victim; sleep 0.3; kill -CONT $victim";
            $waker = proc_open(['sh', '-c', $strike], [2 => ['null']], $pipes);
            $answers = self::load($app, $inputs, 8);
            proc_close($waker);
            match ($round % 10) {
                3 => $app->server->reload(),
                6 => [self::server()->stop(), self::server()->start()],
                9 => [self::server()->freeze(), usleep(200_000), self::server()->thaw()],
                default => null,
            };
            self::assertGreaterThanOrEqual(9, count($answers), $app->errors());
            self::assertSame([''], array_unique(array_column($answers, 2)));
        }

        $all = '$all = array_map(fn () => $client->open(), range(1, 4)); return count($all);';
        self::assertSame([4, [], 0], [$app->run($all), $app->faults(), $app->stats()['timeouts']]);
    }
}
