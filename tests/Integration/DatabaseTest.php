<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration;

use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Integration\Servers\RedisServer;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;
use WindwalkerPool\Tests\Waiting\ManualRuntime;
use WindwalkerPool\Tests\Waiting\Runtime;
use WindwalkerPool\Tests\Waiting\SwooleRuntime;

final class DatabaseTest extends TestCase
{
    private const SIZE = 10;

    private ?Database $server = null;

    public static function servers(): array
    {
        return [
            'PostgreSQL' => [Postgres::class],
            'MariaDB' => [MariaDb::class],
            'Redis' => [RedisServer::class],
            'PgBouncer' => [PgBouncer::class],
        ];
    }

    protected function tearDown(): void
    {
        $this->server?->stop();
        $this->server = null;
        gc_collect_cycles();
    }

    /** @dataProvider servers */
    #[DataProvider('servers')]
    public function testFibersOutlastKillsAndARestart(string $server): void
    {
        $this->start($server);

        $this->weatherTheStorm(new ManualRuntime());
    }

    /** @dataProvider servers */
    #[DataProvider('servers')]
    public function testCoroutinesWithNonBlockingDriversOutlastKillsAndARestart(string $server): void
    {
        self::needsSwoole();
        $hook = $server::DRIVER === 'pdo_pgsql' ? 'SWOOLE_HOOK_PDO_PGSQL' : 'SWOOLE_HOOK_TCP';
        self::skipUnless(defined($hook), 'This Swoole was built without coroutine PDO for PostgreSQL');
        $this->start($server);

        $this->weatherTheStorm(new SwooleRuntime(constant($hook)));
    }

    /** @dataProvider servers */
    #[DataProvider('servers')]
    public function testAForkedChildHasASessionOfItsOwn(string $server): void
    {
        $this->start($server);
        $address = var_export($this->server->address(), true);

        self::assertPrints('child: other, parent: same', Process::code("\$address = $address;" . <<<'PHP'
            $pool = new ConnectionPool();
            $pool->setConnectionBuilder(fn () => new WindwalkerPool\Tests\Integration\Session($address));
            $session = fn () => $pool->withConnection(fn ($connection) => $connection->serverId());
            $before = $session();
            if (pcntl_fork() === 0) {
                echo 'child: ', $session() === $before ? 'same' : 'other';
                $pool->close();
                // At a normal exit the driver itself would close the inherited socket.
                posix_kill(getmypid(), SIGKILL);
            }
            pcntl_wait($status);
            echo ', parent: ', $session() === $before ? 'same' : 'other';
            PHP));
    }

    private function start(string $server): void
    {
        self::skipUnless($server::program() !== null, "The program for $server is not installed");
        self::skipUnless(extension_loaded($server::DRIVER), 'This PHP lacks ' . $server::DRIVER);
        $this->server = new $server();
    }

    /** 200 clients keep making requests while sessions are killed and the server restarts. */
    private function weatherTheStorm(Runtime $runtime): void
    {
        $address = $this->server->address();
        $pool = new ConnectionPool(['maxSize' => self::SIZE], $runtime->stack());
        $pool->setConnectionBuilder(static fn () => new Session($address));
        $seen = (object) ['results' => 0, 'errors' => 0, 'clients' => 0, 'sessions' => [], 'isOver' => false];

        $client = static function () use ($pool, $runtime, $seen): void {
            while (!$seen->isOver) {
                try {
                    $pool->withConnection(static fn ($session) => [$session->serverId(), $runtime->sleep(0.002)]);
                    $seen->results++;
                } catch (\PDOException | \RedisException) {
                    $seen->errors++;
                    $runtime->sleep(0.01);
                }
            }
            $seen->clients++;
        };
        $runtime->run(function () use ($runtime, $client, $seen): void {
            array_map($runtime->spawn(...), array_fill(0, 200, $client));
            try {
                $this->causeTrouble($runtime, $seen);
            } finally {
                $seen->isOver = true;
            }
        });

        self::assertSame(200, $seen->clients, 'Some clients hang');
        self::assertGreaterThan(20, $seen->errors);
        self::assertSame([self::SIZE, self::SIZE], [max($seen->sessions), end($seen->sessions)]);
        self::assertCounts(self::SIZE, self::SIZE, $pool);
        $runtime->run($pool->close(...));
    }

    private function causeTrouble(Runtime $runtime, object $seen): void
    {
        $await = static function (string $counter, int $more) use ($runtime, $seen): void {
            for ($goal = $seen->$counter + $more, $deadline = time() + 120; $seen->$counter < $goal;) {
                time() < $deadline ? $runtime->sleep(0.002) : self::fail("No more $counter come");
            }
        };
        foreach (range(1, 5) as $_) {
            $await('results', 200);
            $seen->sessions[] = $this->countSessions();
            array_map($this->server->kill(...), array_slice($this->server->sessions(), 0, 3));
        }
        $this->server->stop();
        $await('errors', 50);
        $this->server->start();
        $await('results', 600);
        $seen->sessions[] = $this->countSessions();
    }

    /** A server takes a moment to notice that a client has gone. */
    private function countSessions(): int
    {
        for ($tries = 0; ($count = count($this->server->sessions())) > self::SIZE && $tries < 100; $tries++) {
            usleep(20_000);
        }

        return $count;
    }
}
