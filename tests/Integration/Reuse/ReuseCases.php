<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\Mysql;
use WindwalkerPool\Tests\Integration\Servers\OnePerClass;
use WindwalkerPool\Tests\Integration\Servers\Relay;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\TestCase;

/** What holds through every driver, with TLS and without. */
abstract class ReuseCases extends TestCase
{
    use OnePerClass;

    protected const IS_ENCRYPTED = false;

    /** The kinds after which the session is closed. */
    protected const LASTING_DIRT = [];

    /** @var list<Application> */
    private array $applications = [];

    /** @return array<string, string> */
    abstract protected function dirt(): array;

    /** @return array<string, string> */
    abstract protected function probes(): array;

    /** How many clients the server has seen leave without a goodbye. It is for when no session is in use. */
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
        return $this->applications[] = new Application($this->client(), $reuse + Application::LONG_LIVES, $workers);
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
        $dirty = '$db = $client->open(); $id = $client->id($db); Client::attempt(fn () => Client::run($db, $input));';

        foreach ($this->dirt() as $name => $sql) {
            $id = $app->run($dirty . 'return $id;', $sql);
            [$nextId, $found] = $app->run($probe, $this->probes());
            self::assertSame([!in_array($name, static::LASTING_DIRT), $new], [$nextId === $id, $found], $name);
        }
    }

    public function testASessionIsCleanedAndKeptHoweverItsRequestEnds(): void
    {
        $app = $this->application();
        $id = $app->id();
        $probe = '$db = $client->open(); return [$client->id($db), Client::rows($db, "SELECT * FROM kept")];';
        $app->run('$client->open()->query("CREATE TABLE IF NOT EXISTS kept (id int)");');
        $endings = [
            'exit;',
            'throw new Error();',
            'for ($all = [];;) { $all[] = str_repeat("x", 1 << 20); }',
            'set_time_limit(1); for (;;);',
            '$cycle = new stdClass(); $cycle->db = $db; $cycle->self = $GLOBALS["kept"] = $cycle;',
            '$GLOBALS["statement"] = $db->prepare("SELECT * FROM kept"); $GLOBALS["statement"]->execute();'
                . ' $db instanceof mysqli && $GLOBALS["statement"]->store_result();',
        ];
        foreach ($endings as $ending) {
            $dirty = '$db = $client->open(); Client::run($db, "BEGIN; INSERT INTO kept VALUES (1)");';
            $app->server->receive($app->send($dirty . $ending));
            self::assertSame([$id, []], $app->run($probe), $ending);
        }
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
            // A server that hangs up while it is first asked about a session passes for a proxy.
            self::assertSame($id = $app->id(), $app->id());
            self::server()->kill($id);
            self::assertNotSame($id, $app->id());
        }
        self::assertSame($app->id(), $app->id());
        self::server()->stop();
        self::server()->start();

        self::assertSame([$app->id(), ''], [$app->id(), $app->errors()]);
    }

    public function testASessionThatWasKilledAMomentAgoIsReplacedUnseen(): void
    {
        // The extension must not see what the statement does, or it would close the session by itself.
        $page = <<<'PHP'
            $killer = $client->open();
            for ($failed = $n = 0; $n < $input; $n++) {
                $failed += is_array(Client::attempt($client->id(...)));
                $id = Client::attempt($client->id(...));
                usleep($n % 4 * 100);
                is_array($id) ? $failed++ : $killer->query($client->driver === 'pgsql'
                    ? "SELECT query_to_xml('SELECT pg_terminate' || '_backend($id)', true, true, '')"
                    : "SET @order = CONCAT('KI', 'LL $id')");
                $client->driver === 'pgsql' || Client::run($killer, 'PREPARE it FROM @order; EXECUTE it');
            }
            return $failed;
            PHP;

        self::assertSame(0, $this->application()->run($page, (int) (getenv('ROUNDS') ?: 1) * 20));
    }

    public function testASessionThatIsSilentIsPassedOverAndLaterClosed(): void
    {
        [$app, $relay] = [$this->application(), new Relay(self::server())];
        $id = fn () => $app->run('return $client->with(port: $input)->id();', $relay->port);
        Eventually::holds(static fn () => $id() === $id());
        $silent = $id();
        usleep(50_000);
        $relay->forgetLinks();

        self::assertNotSame($silent, $id());
        $dropped = 'return array_sum(Windwalker\Pool\Host::stats()[0]->dropped);';
        Eventually::holds(static fn () => $app->run($dropped) > 0);
        self::assertSame('', $app->errors());
    }

    public function testAConnectNeverMakesMoreRoundTripsThanALogin(): void
    {
        $relay = new Relay(self::server());
        // The handle lives on while the turns are counted, so that its reset is left out.
        $page = '$turns = fn () => strlen(file_get_contents($input[1])); usleep(50_000); $before = $turns();'
            . '$db = $client->with(port: $input[0], database: $input[2])->open(); return $turns() - $before;';
        foreach ([null, ...(static::DRIVER === 'pgsql' ? [] : [''])] as $database) {
            [$off, $on] = [$this->application(['' => 'off']), $this->application()];
            $trips = static fn (Application $app) => $app->run($page, [$relay->port, $relay->turns(), $database]);
            $login = $trips($off);

            // The server's TLS tickets may cross the client's next message, which the relay then counts as a turn.
            self::assertEqualsWithDelta($login, $trips($on), (int) static::IS_ENCRYPTED);
            self::assertSame([1, 1], [$trips($on), $trips($on)]);
        }
    }

    public function testALockIsGoneWhenItsHandleHasBeenFreed(): void
    {
        $page = <<<'PHP'
            [$take, $isFree] = $client->driver === 'pgsql'
                ? ['SELECT pg_advisory_lock(1)', 'SELECT pg_try_advisory_xact_lock(1)::int']
                : ["SELECT GET_LOCK('job', 9)", "SELECT IS_FREE_LOCK('job')"];
            [$watcher, $relayed] = [$client->open(), $client->with(port: $input)];
            return array_sum(array_map(function () use ($relayed, $watcher, $take, $isFree) {
                Client::rows($relayed->open(), $take);
                return Client::rows($watcher, $isFree)[0][0];
            }, range(1, 20)));
            PHP;
        $relay = new Relay(self::server(), delay: 0.002);

        // A machine that is busy may need more than the 100 ms that a release waits. Without that wait, none is free.
        self::assertGreaterThan(10, $this->application()->run($page, $relay->port));
    }

    public function testAUserThatPhpLocksIsRefusedAtOnceByEveryWorker(): void
    {
        [$make, $lock] = static::DRIVER === 'pgsql'
            ? ["CREATE ROLE guest LOGIN PASSWORD 'x'", '/* a comment */ ALTER ROLE guest NOLOGIN']
            : ["CREATE USER guest@'127.0.0.1' IDENTIFIED BY 'x'",
                "# a comment\nALTER USER guest@'127.0.0.1' ACCOUNT LOCK"];
        self::admin($make);
        $app = $this->application(workers: 3);
        $guest = '$client->with(user: "guest", password: "x", database: $client->driver === "pgsql" ? null : "")';
        $attempts = fn () => array_map(fn () => $app->run("return Client::attempt({$guest}->id(...));"), range(1, 6));
        self::assertContainsOnly('int', $attempts());

        $app->run("\$lent = {$guest}->open(); \$client->open()->query(\$input);", $lock);
        self::assertContainsOnly('array', $attempts());
        self::admin(static::DRIVER === 'pgsql' ? 'DROP ROLE guest' : "DROP USER guest@'127.0.0.1'");
    }

    public function testNoSessionIsParkedOnceAnAccountIsNearItsLimit(): void
    {
        self::admin(static::DRIVER === 'pgsql'
            ? "CREATE ROLE few LOGIN PASSWORD 'x' CONNECTION LIMIT 4"
            : "CREATE USER few@'127.0.0.1' IDENTIFIED BY 'x' WITH MAX_USER_CONNECTIONS 4");
        $few = $this->client()->with(user: 'few', password: 'x', database: static::DRIVER === 'pgsql' ? null : '');
        $app = $this->application();
        $app->run('$all = array_map(fn () => $input->open(), range(1, 4));', $few);

        Eventually::holds(static fn () => is_int(Client::attempt($few->id(...))));
        Eventually::holds(static fn () => $app->notParked() !== []);
        // MySQL counts a new login on an open connection as one more, and so refuses it.
        $reason = self::server() instanceof Mysql ? 'allows no reset' : 'was near its limit';
        self::assertStringContainsString($reason, implode(array_keys($app->notParked())));
    }

    public function testAWorkerThatStopsLeavesNoAbortedConnection(): void
    {
        self::skipUnless(Fpm::program() !== null, 'It needs PHP-FPM');
        $before = $this->rudeEndings();
        foreach (['stop', 'reload'] as $order) {
            $app = $this->application(workers: 2);
            array_map(static fn () => $app->id(), range(1, 4));
            // The response leaves before the request has quite ended.
            usleep(100_000);
            $order === 'stop' ? $app->server->signal(SIGQUIT) : $app->server->reload();
            self::waitForSessions(0);
            self::assertSame($before, $this->rudeEndings(), "$order\n" . self::server()->log());
        }
    }

    public function testAnyWorkerTakesAParkedSessionUnlessItIsEncrypted(): void
    {
        self::skipUnless(Fpm::program() !== null, 'Only PHP-FPM uses its workers in turn');
        $app = $this->application(workers: 4);
        $answers = array_map(fn () => $app->run('usleep(20_000); return [getmypid(), $client->id()];'), range(1, 12));
        [$workers, $sessions] = array_map(fn ($it) => count(array_unique(array_column($answers, $it))), [0, 1]);

        self::assertGreaterThan(1, $workers);
        self::assertSame(static::IS_ENCRYPTED ? $workers : 1, $sessions);
        self::assertSame(static::IS_ENCRYPTED, str_contains($app->command('list')->output, 'encrypted sessions stay'));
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
        self::assertSame($before, $this->rudeEndings(), self::server()->log());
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
