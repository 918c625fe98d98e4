<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Reuse;

use PDO;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;
use WindwalkerPool\Tests\Support\TestCase;

/** Reuse behind a PgBouncer that has one session of the server's. */
final class PoolerTest extends TestCase
{
    private PgBouncer $bouncer;

    private function application(string $mode, array $reuse = []): Application
    {
        self::skipUnless(PgBouncer::program() && extension_loaded('pdo_pgsql'), 'It needs PgBouncer and pdo_pgsql');
        $this->bouncer = new PgBouncer(poolSize: 1, settings: "pool_mode = $mode\nquery_wait_timeout = 30");

        return new Application(
            new Client('pgsql', $this->bouncer->port, user: 'pool'),
            $reuse + Application::LONG_LIVES
        );
    }

    protected function tearDown(): void
    {
        unset($this->bouncer);
    }

    private function otherClient(): PDO
    {
        return new PDO($this->bouncer->address(), options: [PDO::ATTR_EMULATE_PREPARES => true]);
    }

    public function testByDefaultARequestThatIsOverLeavesTheServersSessionToOthers(): void
    {
        $app = $this->application('session');
        $app->id();

        self::assertSame([[1]], Client::rows($this->otherClient(), 'SELECT 1'));
        self::assertSame(['it was behind a pooler' => 1], $app->notParked());
    }

    public function testTheEncodingOfTheDsnHoldsForEveryRequest(): void
    {
        $page = '$db =
            new PDO("pgsql:host=127.0.0.1;port=$client->port;dbname=postgres;user=pool;client_encoding=LATIN1");'
            . 'return $db->query("SELECT ascii(\'\xe9\')")->fetchColumn();';
        foreach ([['session', 'off'], ['transaction', 'off'], ['transaction', 'transaction']] as [$mode, $pooler]) {
            $app = $this->application($mode, compact('pooler'));
            self::assertSame([233, 233, 233], [$app->run($page), $app->run($page), $app->run($page)]);
        }
    }

    public function testInTransactionModeNothingOfOursChangesTheSharedSession(): void
    {
        foreach (['off' => 3, 'transaction' => 1] as $pooler => $logins) {
            $app = $this->application('transaction', compact('pooler'));
            ($other = $this->otherClient())->exec("CREATE ROLE app; SET work_mem = '7MB'; SET ROLE app");
            array_map(
                fn ($sql) => $app->run('$client->open()->exec($input);', $sql),
                ['SELECT 1', 'BEGIN', 'SELECT 1']
            );

            self::assertSame(
                [['app', '7MB']],
                Client::rows($other, "SELECT current_user, current_setting('work_mem')")
            );
            self::assertSame($logins, $app->stats()['created']);
        }
    }

    public function testASessionWhoseReportedParameterHasChangedIsClosed(): void
    {
        $app = $this->application('transaction', ['pooler' => 'transaction']);
        $page = '$db = $client->open([PDO::ATTR_EMULATE_PREPARES => true]); $zone = Client::rows($db, "SHOW timezone");'
            . '$db->exec("SET TIME ZONE \'America/Lima\'"); return $zone;';

        self::assertSame($app->run($page), $app->run($page));
        self::assertSame(2, $app->stats()['created']);
    }
}
