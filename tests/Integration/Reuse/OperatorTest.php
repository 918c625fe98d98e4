<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\OnePerClass;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Integration\Servers\Relay;
use WindwalkerPool\Tests\Support\Eventually;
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
        $relay = new Relay(self::server());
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
