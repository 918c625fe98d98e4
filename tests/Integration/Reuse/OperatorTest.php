<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\OnePerClass;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Integration\Servers\Relay;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** What the command shows of reuse, and what it orders. */
final class OperatorTest extends TestCase
{
    use OnePerClass;

    private const SERVER = Postgres::class;
    private const EXTENSIONS = ['pdo_pgsql', 'posix'];

    private Application $app;
    private Client $client;

    protected function setUp(): void
    {
        $this->client = new Client('pgsql', self::server()->port, user: 'pool');
        $this->app = new Application($this->client, Application::LONG_LIVES, 2);
    }

    protected function tearDown(): void
    {
        unset($this->app);
        self::$server && Eventually::holds(static fn () => self::server()->sessions() === []);
    }

    public function testFlushClosesParkedSessionsAtOnceAndLentOnesAtTheirRelease(): void
    {
        $flag = "{$this->app->folder->path}/held";
        $hold = '$db = $client->open(); touch($input); while (glob($input)) usleep(999); return $client->id($db);';
        $holder = $this->app->send($hold, $flag);
        Eventually::holds(static fn () => file_exists($flag));
        $parked = $this->app->id();

        self::assertPrints('', $this->app->command('flush'));
        self::assertNotContains($parked, self::server()->sessions());
        unlink($flag);
        self::assertNotSame((int) $this->app->server->receive($holder), $this->app->id());
        self::assertSame($this->app->id(), $this->app->id());
    }

    public function testAnOrderWithANameLeavesOtherServersAlone(): void
    {
        [$relay, $this->app] = [new Relay(self::server()), new Application($this->client, Application::LONG_LIVES)];
        $other = fn () => $this->app->run('return $client->with(port: $input)->id();', $relay->port);
        [$id, $otherId] = [$this->app->id(), $other()];

        self::assertPrints('', $this->app->command('pause', " 127.0.0.1:{$this->client->port}"));
        self::assertCount(3, array_unique([$id, $this->app->id(), $this->app->id()]));
        self::assertSame($otherId, $other());
        self::assertPrints('', $this->app->command('resume', $this->client->name()));
        self::assertSame($this->app->id(), $this->app->id());

        self::assertSame(1, ($mistyped = $this->app->command('flush', "\e[2Jnowhere"))->status);
        self::assertStringContainsString($this->client->name(), $mistyped->output);
        self::assertStringNotContainsString("\e", $mistyped->output);
    }

    public function testAPauseCoversServersThatNoWorkerKnowsYet(): void
    {
        mkdir("{$this->app->folder->path}/state", 0700);
        self::assertPrints('', $this->app->command('pause'));

        self::assertNotSame($this->app->id(), $this->app->id());
        self::assertStringContainsString('PAUSED', $this->app->command('top', '-n1')->output);
        self::assertPrints('', $this->app->command('resume'));
        self::assertSame($this->app->id(), $this->app->id());
    }

    public function testFlushNamesAWorkerThatDoesNotAnswerAndOthersGoOnWithoutIt(): void
    {
        self::skipUnless(Fpm::program() !== null, 'It needs PHP-FPM');
        [$worker, $id] = $this->app->run('return [getmypid(), $client->id()];');
        posix_kill($worker, SIGSTOP);
        try {
            Eventually::holds(static fn () => str_contains(file_get_contents("/proc/$worker/status"), '(stopped)'));
            self::assertNotSame($id, $this->app->id());
            $flush = $this->app->command('flush');
        } finally {
            posix_kill($worker, SIGCONT);
        }

        self::assertSame(1, $flush->status);
        self::assertStringEndsWith(": $worker.\n", $flush->output);
    }

    public function testAWorkerThatEndsLeavesItsSessionOnlyToOneWithTheSamePassword(): void
    {
        $settings = "windwalker_pool.host_dir={$this->app->folder->path}/state\nwindwalker_pool.reuse=on";
        $env = ['PHP_INI_SCAN_DIR' => dirname($this->app->folder->write('ini/a.ini', $settings))];
        $connect = static fn (string $password, string $more = '')
            => '(new PDO("' . self::server()->address() . "$more\", null, '$password'))";
        $giver = "echo {$connect('a', ';dbname=template1')}->query('SELECT pg_backend_pid()')->fetchColumn();";
        foreach (['a' => '1', 'b' => '0'] as $password => $sessionsLeft) {
            $heir = "{$connect($password)}; \$db = {$connect($password)}; \$id = shell_exec(getenv('GIVER'));"
                . ' usleep(200_000);'
                . ' echo $db->query("SELECT count(*) FROM pg_stat_activity WHERE pid = $id")->fetchColumn();';
            $command = implode(' ', array_map('escapeshellarg', [PHP_BINARY, '-dlog_errors=0', '-r', $giver]));
            self::assertPrints($sessionsLeft, Process::code($heir, env: $env + ['GIVER' => $command]));
        }
    }

    public function testLoginsThatOnlyPushEachOtherOutAreSoonNotParked(): void
    {
        $this->app->run('$login = "pgsql:host=127.0.0.1;port=$client->port;dbname=postgres;user=pool";'
            . ' array_map(fn ($n) => (new PDO("$login;application_name=$n"))->exec("SELECT 1"), range(1, 150));'
            . ' return [$client->id(), $client->id(), $client->id()];');

        self::assertArrayHasKey('the worker had more logins than it can park', $this->app->notParked());
        self::assertSame($this->app->id(), $this->app->id());
    }

    public function testItShowsTheShareThatFoundASessionAndWhyOthersWereNotParked(): void
    {
        foreach (['SELECT 1', 'SELECT 1', 'SELECT 1', "SET app.tenant = 'a'"] as $sql) {
            $this->app->run('usleep(20_000); $client->open()->exec($input);', $sql);
        }
        Eventually::holds(fn () => $this->app->notParked() === ['it had a custom setting' => 1]);

        $expected = "  75% of connects found a session\n  1 not parked: it had a custom setting\n";
        self::assertStringEndsWith($expected, $this->app->command('list')->output);
        $metrics = $this->app->command('metrics')->output;
        self::assertMatchesRegularExpression('/^windwalker_pool_reused_ratio{.*} 0.75$/m', $metrics);
        self::assertMatchesRegularExpression('/_not_parked_total{.*reason="it had a custom setting"} 1$/m', $metrics);
    }

    public function testRootPausesTheWorkersOfAnotherUser(): void
    {
        self::skipUnless(posix_geteuid() === 0, 'It needs root');
        mkdir($folder = "{$this->app->folder->path}/state", 0700);
        chmod($this->app->folder->path, 0755);
        chown($folder, 'nobody');

        self::assertPrints('', $this->app->command('pause'));
        self::assertSame([fileowner($folder)], array_map(fileowner(...), glob("$folder/*")));
    }
}
