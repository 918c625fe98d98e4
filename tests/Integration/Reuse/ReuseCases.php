<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\OnePerClass;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\TestCase;

/** What holds through every driver, with TLS and without. */
abstract class ReuseCases extends TestCase
{
    use OnePerClass;

    protected const IS_ENCRYPTED = false;

    /** @var list<Application> */
    private array $applications = [];

    /** @return array<string, string> */
    abstract protected function dirt(): array;

    /** @return array<string, string> */
    abstract protected function probes(): array;

    /** How many clients the server has seen leave without a goodbye. */
    abstract protected function rudeEndings(): int;

    /** It also runs the SQL as the server's administrator. */
    protected static function admin(string $sql): \PDO
    {
        $admin = new \PDO(str_replace(['name=pool', 'dbname=mysql'], ['name=admin', ''], self::server()->address()));
        $admin->exec($sql);

        return $admin;
    }

    protected function client(): Client
    {
        return new Client(static::DRIVER, self::server()->port, static::IS_ENCRYPTED);
    }

    protected function application(array $reuse = [], int $workers = 1): Application
    {
        return $this->applications[] = new Application($this->client(), $reuse, $workers);
    }

    protected function assertPostConditions(): void
    {
        foreach ($this->applications as $application) {
            $application->server->stop();
            self::assertSame([], $application->faults(), $application->server->log());
        }
    }

    protected function tearDown(): void
    {
        $this->applications = [];
        self::$server?->thaw();
        self::$server && self::waitForSessions(0);
    }

    protected static function waitForSessions(int $count): void
    {
        Eventually::holds(static fn () => count(self::server()->sessions()) === $count);
    }

    public function testRequestsShareOneSessionAndTheHostCountsThem(): void
    {
        $app = $this->application(['host_max_size' => 3]);
        $ids = [$app->id(), $app->id(), $app->id()];

        self::assertCount(1, array_unique($ids));
        $expected = ['idle' => 1, 'borrowed' => 0, 'borrows' => 3, 'created' => 1, 'maxSize' => 3];
        self::assertEquals($expected, array_intersect_key($app->stats(), $expected));
    }

    public function testTheNextRequestFindsNothingOfWhatTheLastDidToItsSession(): void
    {
        $probe = '$db = $client->open(); $ask = fn ($sql) => Client::attempt(fn () => Client::rows($db, $sql));'
            . 'return [$client->id($db), array_map($ask, $input)];';
        $new = $this->application(['' => 'off'])->run($probe, $this->probes())[1];
        $app = $this->application();
        $id = $app->id();

        foreach ($this->dirt() as $name => $sql) {
            $app->run('$db = $client->open(); Client::attempt(fn () => Client::run($db, $input));', $sql);
            self::assertSame([$id, $new], $app->run($probe, $this->probes()), $name);
        }
    }

    public function testASessionIsCleanedAndKeptHoweverItsRequestEnds(): void
    {
        $app = $this->application();
        $id = $app->id();
        $probe = '$db = $client->open(); $ask = fn () => Client::rows($db, "SELECT * FROM scratch");'
            . 'return [$client->id($db), Client::attempt($ask)[0] ?? null];';
        $clean = $app->run($probe);
        $endings = [
            'exit;',
            'throw new Error();',
            'for ($all = [];;) { $all[] = str_repeat("x", 1 << 20); }',
            'set_time_limit(1); for (;;);',
            '$cycle = new stdClass(); $cycle->db = $db; $cycle->self = $GLOBALS["kept"] = $cycle;',
            '$GLOBALS["statement"] = $db->prepare("SELECT * FROM scratch"); $GLOBALS["statement"]->execute();'
                . ' $db instanceof mysqli && $GLOBALS["statement"]->store_result();',
        ];
        foreach ($endings as $ending) {
            $dirty = '$db = $client->open(); Client::run($db, "CREATE TEMPORARY TABLE scratch (id int); BEGIN");';
            $app->server->receive($app->send($dirty . $ending));
            self::assertSame([$id, $clean[1]], $app->run($probe), $ending);
        }
        self::assertNotNull($clean[1]);
    }

    public function testASessionGoesOnlyToTheSameCredentials(): void
    {
        $app = $this->application();
        $id = $app->id();

        $refusal = $app->run('return Client::attempt(fn () => $client->with(password: "wrong")->id());');
        self::assertMatchesRegularExpression('/denied|authentication failed/', $refusal[2]);
        self::assertNotSame($id, $app->run('return $client->with(isEncrypted: !$client->isEncrypted)->id();'));
        self::assertSame([$id, 1], [$app->id(), $app->stats()['createFailures']]);
        $state = implode(array_map(file_get_contents(...), glob("{$app->folder->path}/state/*")));
        self::assertStringContainsString($this->client()->name(), $state);
        self::assertStringNotContainsString(Database::PASSWORD, $state . $app->errors());
    }

    public function testLiveHandlesHaveSessionsOfTheirOwnAndAWorkerParksEight(): void
    {
        $app = $this->application();
        $open = '$all = array_map(fn () => $client->open(), range(1, 11)); return array_map($client->id(...), $all);';
        $first = $app->run($open);
        self::waitForSessions(8);
        $second = $app->run($open);

        self::assertSame([11, 11], [count(array_unique($first)), count(array_unique($second))]);
        self::assertCount(8, array_intersect($first, $second));
    }

    public function testASessionThatTheServerHasEndedIsReplacedUnseen(): void
    {
        $app = $this->application();
        foreach (range(1, 5) as $round) {
            self::server()->kill($id = $app->id());
            self::assertNotSame($id, $app->id());
        }
        self::server()->stop();
        self::server()->start();

        self::assertSame([[$app->id()], ''], [array_map('intval', self::server()->sessions()), $app->errors()]);
    }

    public function testASessionThatWasKilledAMomentAgoIsReplacedUnseen(): void
    {
        $page = '$killer = $client->open(); for ($failed = $n = 0; $n < $input; $n++) {'
            . '$id = Client::attempt($client->id(...)); usleep($n % 4 * 100); is_array($id) ? $failed++ : Client::run('
            . '$killer, $client->driver === "pgsql" ? "SELECT pg_terminate_backend($id)" : "KILL $id");'
            . '} return $failed;';

        self::assertSame(0, $this->application()->run($page, (int) (getenv('ROUNDS') ?: 1) * 20));
    }

    public function testASessionThatIsSilentIsReplacedUnseen(): void
    {
        $app = $this->application();
        $id = $app->id();
        self::server()->freeze();
        // MariaDB's answer to the reset stands in for a ping for 2 ms after the handle was freed.
        $request = $app->send('usleep(5_000); return $client->id();');
        Eventually::holds(static fn () => isset($app->statsFromOutside()->dropped['ping_failed']));
        self::server()->thaw();

        self::assertNotContains(json_decode($app->server->receive($request)), [$id, null]);
        self::assertSame([2, ''], [$app->stats()['created'], $app->errors()]);
    }

    public function testAnIdleWorkerClosesItsSessionPolitelyWhenItsTimeIsUp(): void
    {
        $before = $this->rudeEndings();
        foreach (['idle_timeout', 'max_lifetime'] as $setting) {
            $app = $this->application([$setting => getenv('RUNNER') ? '5s' : '400ms']);
            $app->id();
            self::waitForSessions(0);
            Eventually::holds(static fn () => $app->stats()['total'] === 0);
            self::assertSame([$setting => 1], array_filter($app->stats()['dropped']));
        }
        self::assertSame($before, $this->rudeEndings());
    }

    public function testAPersistentHandleIsLeftAlone(): void
    {
        $app = $this->application(['host_max_size' => 1]);
        $parked = $app->id();
        $persistent = 'return $client->with(isPersistent: true)->id();';

        self::assertNotSame($parked, $id = $app->run($persistent));
        self::assertSame([$id, $parked, 2], [$app->run($persistent), $app->id(), $app->stats()['borrows']]);
    }

    public function testAtTheLimitAWorkerClosesItsOwnParkedSessionAndIsRefusedOneThatItCouldNeverGet(): void
    {
        $app = $this->application(['host_max_size' => 1]);
        $app->id();
        $other = '$client = $client->with(isEncrypted: !$client->isEncrypted); $db = $client->open();';
        [$class, $code, $text] = $app->run($other . 'return Client::attempt($client->open(...));');

        self::assertSame(static::DRIVER === 'mysqli' ? 'mysqli_sql_exception' : 'PDOException', $class);
        self::assertSame(static::DRIVER === 'pgsql' ? 7 : 2002, $code);
        self::assertStringContainsString('host_max_size is 1, and this nested connect', $text);
        self::assertSame([1, 1], [$app->stats()['dropped']['yielded'], $app->stats()['rejected']]);
    }
}
