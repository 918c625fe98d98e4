<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\SecurePostgres;
use WindwalkerPool\Tests\Integration\Sessions\Dirt;
use WindwalkerPool\Tests\Support\Eventually;

class PostgresTest extends ReuseCases
{
    protected const SERVER = SecurePostgres::class;
    protected const EXTENSIONS = ['pdo_pgsql'];
    protected const DRIVER = 'pgsql';
    protected const LASTING_DIRT = ['tenant', 'setting of onConnect', 'temporary table', 'notice'];

    protected function setUp(): void
    {
        parent::setUp();
        self::admin(Dirt::POSTGRES_SCHEMA);
    }

    protected function dirt(): array
    {
        return Dirt::POSTGRES + [
            'other role' => 'SET ROLE app',
            'read-only' => 'SET default_transaction_read_only = on',
            'aborted transaction' => 'BEGIN; SELECT 1 / 0',
            'notice' => 'CREATE TEMP TABLE IF NOT EXISTS t (); CREATE TEMP TABLE IF NOT EXISTS t ()',
        ];
    }

    protected function probes(): array
    {
        $own = "SELECT current_setting('app.tenant', true), current_setting('app.region', true)";

        return ['own settings' => $own, 'transaction' => 'SAVEPOINT here'] + Dirt::POSTGRES_PROBES;
    }

    protected function rudeEndings(): int
    {
        return preg_match_all('/could not receive|unexpected EOF|could not send/i', self::server()->log());
    }

    public function testNoNotificationOrStatementOfOneRequestReachesTheNext(): void
    {
        $app = $this->application();
        $page = '$db = $client->open(); $heard = @$db->pgsqlGetNotify(); $GLOBALS["kept"] = $db->prepare("SELECT 1");'
            . '$GLOBALS["kept"]->execute(); $db->exec("LISTEN news; NOTIFY news"); return [$client->id($db), $heard];';

        self::assertSame(array_fill(0, 2, [$app->id(), false]), [$app->run($page), $app->run($page)]);
    }

    public function testTheRoleOfALoginComesBack(): void
    {
        $app = $this->application();
        $page = 'putenv("PGOPTIONS=-c role=app"); $db = $client->open();'
            . 'return [$client->id($db), Client::rows($db, "SELECT current_user"), $db->exec("SET ROLE NONE")];';

        self::assertSame([['app']], ($first = $app->run($page))[1]);
        self::assertSame($first, $app->run($page));
    }

    public function testCredentialsFromTheEnvironmentOrAFileCountToo(): void
    {
        $app = $this->application();
        $open = 'return Client::attempt(fn () => $client->id(new PDO("pgsql:host=127.0.0.1;port=$client->port;user=web;'
            . 'dbname=postgres;application_name=pool;sslmode=disable")));';
        $file = "{$app->folder->path}/passwords";
        $ways = [
            'putenv("PGPASSWORD=$input");',
            "file_put_contents('$file.new', \"*:*:*:*:\$input\"); chmod('$file.new', 0600);"
                . " rename('$file.new', '$file'); putenv('PGPASSFILE=$file');",
        ];
        $failures = static fn () => substr_count(self::server()->log(), 'authentication failed');
        $before = $failures();
        foreach ($ways as $way) {
            self::assertIsInt($app->run($way . $open, Database::PASSWORD));
            self::assertStringContainsString('authentication failed', $app->run($way . $open, 'wrong')[2]);
        }
        self::assertSame(2, $failures() - $before, 'a wrong password is tried once');
    }

    public function testParkedSessionsOfAnyWorkerDoNotKeepADatabaseFromBeingDropped(): void
    {
        $app = $this->application(workers: 3);
        foreach (['exec', 'query'] as $method) {
            $app->run('$client->open()->exec("CREATE DATABASE tenant");');
            array_map(fn () => $app->run('$client->with(database: "tenant")->open();'), range(1, 4));

            self::assertTrue($app->run('return $client->open()->$input("\ndrop Database tenant") !== false;', $method));
        }
    }

    public function testACustomSettingThatAFunctionSetsReadsNullAgainUnlessItIsToBeKept(): void
    {
        self::admin("CREATE FUNCTION enter() RETURNS text LANGUAGE sql RETURN set_config('app.who', '7', false)");
        $page = '$db = $client->open(); $before = Client::rows($db, "SELECT current_setting(\'app.who\', true)");'
            . '$db->exec("SELECT enter()"); return $before[0][0];';
        foreach (['off' => null, 'on' => ''] as $keeps => $expected) {
            $app = $this->application(['keep_custom_settings' => $keeps]);
            self::assertSame([null, $expected, $expected], [$app->run($page), $app->run($page), $app->run($page)]);
        }
        self::admin('DROP FUNCTION enter');
    }

    public function testEveryRequestHasTheRoleThatALoginTriggerChose(): void
    {
        $admin = self::admin('SELECT 1');
        self::skipUnless((int) $admin->getAttribute(\PDO::ATTR_SERVER_VERSION) >= 17, 'It needs PostgreSQL 17');
        $admin->exec(Dirt::LOGIN_TRIGGER);
        try {
            $app = $this->application();
            $user = fn () => $app->run('return Client::rows($client->open(), "SELECT current_user")[0][0];');
            self::assertSame(['app', 'app', 'app'], [$user(), $user(), $user()]);
        } finally {
            $admin->exec('DROP EVENT TRIGGER greet');
        }
    }

    public function testWithTheDefaultsAQuietHostLetsAnotherClientDropADatabase(): void
    {
        self::admin('CREATE DATABASE quiet');
        $app = $this->application(['idle_timeout' => '', 'max_lifetime' => '']);
        $app->run('$client->with(database: "quiet")->id();');

        self::assertCount(1, self::server()->sessions());
        self::admin('DROP DATABASE quiet');
    }

    public function testLoginsThatNeverRecurDoNotPileUp(): void
    {
        $app = $this->application();
        $app->run('foreach (range(1, 12) as $n) { $client->with(user: "pool", password: "token $n")->id(); }');

        Eventually::holds(static fn () => count(self::server()->sessions()) <= 4);
        self::assertSame(12, $app->stats()['created']);
    }

    public function testTokensStopPushingEachOtherOutAndAFrequentLoginKeepsItsSession(): void
    {
        $app = $this->application();
        $ids = $app->run(<<<'PHP'
            $useToken = fn ($n) => $client->with(user: 'pool', password: "token $n")->id();
            array_map($useToken, range(1, 100));
            return array_map(fn ($n) => [$useToken($n), $client->id()][1], range(101, 130));
            PHP);

        self::assertGreaterThan(40, $app->notParked()['the worker had more logins than it can park']);
        self::assertLessThanOrEqual(2, count(array_unique(array_slice($ids, -10))));
    }

    public function testTokensDoNotKeepOutTheSecondHandleOfAnotherLogin(): void
    {
        $ids = $this->application()->run(<<<'PHP'
            $useToken = fn ($n) => $client->with(user: 'pool', password: "token $n")->id();
            array_map($useToken, range(1, 60));
            $useTwo = fn () => array_map($client->id(...), [$client->open(), $client->open()]);
            return array_map(fn ($n) => [$useToken($n), $useTwo()][1], range(61, 70));
            PHP);

        self::assertCount(2, array_unique(array_merge(...array_slice($ids, -3))));
    }

    public function testTokensAreNotParkedOnlyToBeClosedForTheLimit(): void
    {
        $app = $this->application(['host_max_size' => 2]);
        $app->run('foreach (range(1, 100) as $n) { $client->with(user: "pool", password: "token $n")->id(); }');

        self::assertGreaterThan(0, $app->notParked()['the worker had more logins than it can park'] ?? 0);
    }

    public function testHandlesBeyondTheEighthStopPushingOutSessionsOfTheirOwnLogin(): void
    {
        $app = $this->application();
        $openTwelve = 'array_map(fn () => $client->with(user: "pool")->open(), range(1, 12));';
        $app->run("foreach (range(1, 40) as \$_) { $openTwelve }");

        self::assertGreaterThan(0, $app->notParked()['the worker had more logins than it can park']);
    }

    public function testPgConnectSharesSessionsWithNothingLeftOfTheLastRequest(): void
    {
        self::skipUnless(extension_loaded('pgsql'), 'This PHP lacks pgsql');
        $app = $this->application();
        $page = <<<'PHP'
            $link = pg_connect("host=127.0.0.1 port=$client->port dbname=postgres user=web password=$client->password");
            $found = [pg_get_pid($link), pg_transaction_status($link), pg_client_encoding($link)];
            pg_prepare($link, 'mine', 'SELECT 1');
            pg_set_client_encoding($link, 'LATIN1');
            $found[] = pg_set_error_verbosity($link, PGSQL_ERRORS_VERBOSE);
            pg_query($link, 'BEGIN');
            return $found;
            PHP;

        self::assertSame($app->run($page), $app->run($page));
    }

    public function testASessionWhoseWriteWasRefusedIsClosed(): void
    {
        $app = $this->application();
        $id = $app->run('$db = $client->open(); $id = $client->id($db);'
            . 'Client::attempt(fn () => $db->exec("BEGIN READ ONLY; DELETE FROM orders")); return $id;');

        self::assertNotSame($id, $app->id());
    }

    public function testASessionWhoseServerHasBecomeReadOnlyIsReplaced(): void
    {
        $app = $this->application();
        $id = $app->id();
        self::admin('ALTER SYSTEM SET default_transaction_read_only = on');
        try {
            self::server()->signal(SIGHUP);
            Eventually::holds(static fn () => $app->id() !== $id);
        } finally {
            self::admin('ALTER SYSTEM RESET default_transaction_read_only')->exec('SELECT pg_reload_conf()');
        }
        self::assertSame(2, $app->stats()['created']);
    }

    public function testASessionWithAConnectionOfDblinkIsClosed(): void
    {
        self::admin('CREATE EXTENSION IF NOT EXISTS dblink');
        $app = $this->application();
        $page = '$login = "host=127.0.0.1 port=$client->port dbname=postgres user=web password=$client->password";'
            . 'return Client::rows($client->open(), "SELECT dblink_connect(\'remote\', \'$login\')");';

        self::assertSame([[['OK']], [['OK']]], [$app->run($page), $app->run($page)]);
    }
}
