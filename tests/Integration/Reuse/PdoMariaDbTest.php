<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;
use WindwalkerPool\Tests\Integration\Servers\Relay;
use WindwalkerPool\Tests\Integration\Servers\SecureMariaDb;
use WindwalkerPool\Tests\Integration\Sessions\Dirt;
use WindwalkerPool\Tests\Support\Eventually;

class PdoMariaDbTest extends ReuseCases
{
    protected const SERVER = SecureMariaDb::class;
    protected const EXTENSIONS = ['pdo_mysql', 'mysqli'];
    protected const DRIVER = 'mysql';

    protected function setUp(): void
    {
        parent::setUp();
        self::admin(Dirt::MYSQL_SCHEMA . sprintf(
            "; CREATE USER IF NOT EXISTS %s IDENTIFIED BY '%s'; GRANT ALL ON *.* TO %1\$s; GRANT auditor TO %1\$s",
            "web@'127.0.0.1'",
            Database::PASSWORD,
        ));
    }

    protected function dirt(): array
    {
        return Dirt::MYSQL + ['XA' => "XA START 'x'; INSERT INTO shop.u VALUES (1)", 'error' => 'SELECT nothing'];
    }

    protected function probes(): array
    {
        return ['warnings' => 'SHOW WARNINGS', 'second statement' => 'SELECT 1; DO 2'] + Dirt::MYSQL_PROBES;
    }

    protected function rudeEndings(): int
    {
        $admin = self::admin('DO 1');
        $status = static fn (string $name) => (int) $admin->query("SHOW GLOBAL STATUS LIKE '$name'")->fetchColumn(1);
        // A session counts only when its thread ends. After a refused login that takes a second, in no database.
        Eventually::holds(static fn () => $status('Threads_connected') === 1);

        return $status('Aborted_clients');
    }

    public function testASessionThatBeganInNoDatabaseIsInNoneAgain(): void
    {
        $app = $this->application();
        $page = '$db = $client->with(database: "")->open(); $found = Client::rows($db, "SELECT DATABASE(), @tenant");'
            . 'Client::run($db, "USE shop; SET @tenant = 1"); return [$client->id($db), $found];';

        self::assertSame([[null, null]], ($first = $app->run($page))[1]);
        self::assertSame([$first, $first], [$app->run($page), $app->run($page)]);
    }

    public function testAPasswordThatHasChangedFailsTheNewLoginAsItWouldAConnect(): void
    {
        $app = $this->application();
        $page = 'return Client::attempt(fn () => $client->with(database: "")->open()->query("USE shop"));';
        $app->run($page);
        self::admin("ALTER USER web@'127.0.0.1' IDENTIFIED BY 'another'");
        // The new login that follows a request may have come before the change.
        $app->run($page);
        $refusal = $app->run($page);
        self::admin("DROP USER web@'127.0.0.1'");

        self::assertSame([1045, ''], [$refusal[1], $app->errors()]);
    }

    public function testTheHandleKnowsItsServerAndCharacterSetAsANewOneDoes(): void
    {
        $page = '$db = $client->with(driver: "mysqli")->open(); $known = [$db->server_info, $db->protocol_version,'
            . '$db->character_set_name(), $db->host_info, $db->affected_rows, $db->insert_id,'
            . '$db->real_escape_string("\\\\")];'
            . '$db->set_charset("gbk"); $db->multi_query("SET sql_mode = NO_BACKSLASH_ESCAPES"); return $known;';
        $new = $this->application(['' => 'off'])->run($page);
        $app = $this->application();

        self::assertSame([$new, $new, 1], [$app->run($page), $app->run($page), $app->stats()['created']]);
    }

    public function testAHandleThatLostOneLoginDoesNotParkItsNextUnderThat(): void
    {
        $app = $this->application(['host_max_size' => 1]);
        $app->run(<<<'PHP'
            $link = mysqli_init();
            $link->options(MYSQLI_OPT_READ_TIMEOUT, 1);
            $link->options(MYSQLI_INIT_COMMAND, "DO IF(USER() LIKE 'web%', SLEEP(2), 0)");
            $open = fn (string ...$login) => @$link->real_connect('127.0.0.1', ...$login, port: $client->port);
            Client::attempt(fn () => $open($client->user, $client->password, 'mysql'));
            $open('root', '', 'mysql');
            PHP);

        self::assertStringStartsWith('web@', $app->run(<<<'PHP'
            $link = mysqli_init();
            $link->options(MYSQLI_OPT_READ_TIMEOUT, 1);
            $link->real_connect('127.0.0.1', $client->user, $client->password, 'mysql', $client->port);
            return Client::rows($link, 'SELECT CURRENT_USER()')[0][0];
            PHP));
    }

    public function testStringsAreEscapedByTheModeThatTheSessionHasNow(): void
    {
        $app = $this->application();
        $page = 'return $client->with(driver: "mysqli")->open()->real_escape_string("\'");';
        self::assertSame(["\\'", "\\'"], [$app->run($page), $app->run($page)]);
        self::admin("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES'");
        try {
            $app->run($page);
            self::assertSame(["''", 1], [$app->run($page), $app->stats()['created']]);
        } finally {
            self::admin('SET GLOBAL sql_mode = DEFAULT');
        }
    }

    public function testTheTimeLimitOfAnAccountStays(): void
    {
        self::skipUnless(self::server() instanceof SecureMariaDb, 'Only MariaDB has one');
        self::admin("CREATE OR REPLACE USER slow@'127.0.0.1' WITH MAX_STATEMENT_TIME 7");
        $app = $this->application();
        $page = '$db = $client->with(user: "slow", password: "", database: "")->open();'
            . 'return (int) Client::rows($db, "SELECT @@max_statement_time")[0][0];';

        self::assertSame([7, 7, 1], [$app->run($page), $app->run($page), $app->stats()['created']]);
    }

    public function testAServerThatChecksNoRightsAndSoRefusesToSetARoleKeepsItsSession(): void
    {
        self::skipUnless(static::class === self::class, 'One driver is enough');
        $server = new class extends MariaDb {
            protected function arguments(): array
            {
                return [...parent::arguments(), '--skip-grant-tables'];
            }
        };
        $app = $this->application();
        $ids = array_map(fn () => $app->run('return $client->with(port: $input)->id();', $server->port), range(1, 6));

        self::assertCount(1, array_unique($ids));
    }

    public function testBehindAProxyThatTakesOneCommandAtATimeConnectsWorkAsEver(): void
    {
        $proxy = new Relay(self::server(), isLikeProxySql: true);
        $app = $this->application();
        $page = 'return $client->with(port: $input, isEncrypted: false, user: "root", password: "")->id();';

        self::assertNotSame($app->run($page, $proxy->port), $app->run($page, $proxy->port));
        self::assertSame(['the server or the way of logging in allows no reset'], array_keys($app->notParked()));
    }

    public function testAnAccountWithAnHourlyQuotaIsNotParkedAndLosesLittleOfIt(): void
    {
        self::admin("CREATE USER metered@'127.0.0.1' IDENTIFIED BY 'x' WITH MAX_QUERIES_PER_HOUR 50");
        $app = $this->application();
        $page = 'usleep(20_000); return $client->with(user: "metered", password: "x", database: "")->id();';
        $id = fn () => $app->run($page);

        self::assertCount(30, array_unique(array_map($id, range(1, 30))));
        self::assertSame(['the account has an hourly quota'], array_keys($app->notParked()));
    }

    public function testAnInitCommandRunsForEachHandle(): void
    {
        $app = $this->application();
        $page = '$db = $client->with(driver: "mysql")->open([1002 => "SET @n = IFNULL(@n, 0) + $input"]);'
            . 'return (int) Client::rows($db, "SELECT @n")[0][0];';

        self::assertSame([5, 7, 1], [$app->run($page, 5), $app->run($page, 7), $app->stats()['created']]);
    }

    public function testWhatCannotBeCleanedIsClosed(): void
    {
        $app = $this->application();
        $link = '$db = $client->with(driver: "mysqli")->open(); $id = $db->thread_id;';
        $pages = [
            'compression' => '$id = $client->id($client->with(driver: "mysql")->open([1003 => true]));',
            'unread result' => $link . '$db->real_query("SELECT * FROM information_schema.collations");',
            'query under way' => $link . '$db->query("SELECT SLEEP(0.1)", MYSQLI_ASYNC);',
            'second result' => $link . '$db->multi_query("DO 1; DO 2");',
            'other user' => $link . '$db->change_user($client->user, $client->password, "shop");',
            'profile' => $link . '$db->query("SET profiling = 1");',
            'trace' => $link . '$db->prepare("SET SESSION optimizer_trace = \'enabled=on\'")->execute();',
            'refused write' => $link
                . 'Client::attempt(fn () => Client::run($db, "START TRANSACTION READ ONLY; DELETE FROM shop.u"));',
        ];
        foreach ($pages as $name => $page) {
            self::assertNotSame($app->run("$page return \$id;"), $app->run("$page return \$id;"), $name);
        }
        self::waitForSessions(0);
    }

    public function testWhatTheServerDoesAtALoginIsRestoredOrElseTheSessionIsClosed(): void
    {
        self::admin("CREATE USER plain@'127.0.0.1' IDENTIFIED BY 'x'; GRANT SELECT ON mysql.* TO plain@'127.0.0.1'");
        $page = '$db = $client->with(user: "plain", password: "x")->open();'
            . 'return [$client->id($db), Client::rows($db, "SELECT @@max_sort_length + 0, @region")];';
        try {
            foreach (['SET max_sort_length = 2000' => true, 'SET @region = 1' => false] as $sql => $isReused) {
                self::admin("SET GLOBAL init_connect = '$sql'");
                $app = $this->application();
                [$first, $second] = [$app->run($page), $app->run($page)];
                self::assertSame([$isReused, $first[1]], [$first[0] === $second[0], $second[1]], $sql);
            }
        } finally {
            self::admin("SET GLOBAL init_connect = ''; DROP USER plain@'127.0.0.1'");
        }
    }

    public function testASessionWhoseServerHasBecomeReadOnlyIsReplaced(): void
    {
        $app = $this->application();
        self::assertSame($id = $app->id(), $app->id());
        self::admin('SET GLOBAL read_only = 1');
        usleep(5_000);
        try {
            self::assertNotSame($id, $onReplica = $app->id());
            self::assertSame($onReplica, $app->id());
        } finally {
            self::admin('SET GLOBAL read_only = 0');
        }
    }

    public function testAPreparedXaTransactionCanBeCommittedByAnotherSession(): void
    {
        $app = $this->application();
        $page = 'Client::run($client->open(), $input);';
        $id = $app->id();
        self::assertSame($id, $app->id());
        $app->run($page, "XA START 'kept'; INSERT INTO shop.u VALUES (71); XA END 'kept'; XA PREPARE 'kept'");
        self::assertSame(self::server()::DETACHES_AT_PREPARE, $app->id() === $id);
        self::server()::commitPrepared(self::admin('DO 1'), 'kept');
        $app->run($page, 'INSERT INTO shop.u VALUES (72)');

        self::assertSame(2, self::admin('DO 1')->exec('DELETE FROM shop.u WHERE id > 70'));
    }
}
