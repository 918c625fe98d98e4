<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Sessions;

use Closure;
use PDO;
use Redis;
use Swoole\ConnectionPool as SwoolePool;
use Swoole\Coroutine;
use Swoole\Database\PDOConfig;
use Swoole\Database\PDOPool;
use Swoole\Database\RedisConfig;
use Swoole\Database\RedisPool;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\Database;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Driver\RedisConnection;
use Windwalker\Pool\Lease;

/** The two sides of each row, for a server on one port. Each is a closure that makes $n loans. */
final class Contest
{
    private const SIZE = 10;

    /** @var list<ConnectionPool> */
    private array $pools = [];

    public function __construct(private int $port)
    {
    }

    /** Connections that the pools have closed, which a steady load should never need. */
    public function reconnects(): int
    {
        $dropped = static fn (ConnectionPool $pool): int => array_sum($pool->stats()->dropped);

        return array_sum(array_map($dropped, $this->pools));
    }

    /** @return list<Closure> */
    public function redisGet(): array
    {
        $ours = $this->pools[] = RedisConnection::pool(function (): Redis {
            ($redis = new Redis())->connect('127.0.0.1', $this->port);

            return $redis;
        });
        $theirs = new RedisPool((new RedisConfig())->withHost('127.0.0.1')->withPort($this->port), self::SIZE);

        return self::sides($ours, $theirs, static fn (Redis $redis): mixed => $redis->get('key'), 1);
    }

    /** @return list<Closure> */
    public function query(string $driver, bool $resetSession, int $tasks = 1): array
    {
        [$user, $database] = self::login($driver);
        $config = (new PDOConfig())->withDriver($driver)->withHost('127.0.0.1')->withPort($this->port);
        $theirs = new PDOPool($config->withDbname($database)->withUsername($user)->withPassword(''), self::SIZE);
        $query = static fn (object $pdo): mixed => $pdo->query('SELECT 1')->fetchColumn();

        return self::sides($this->pdoPool($driver, $resetSession), $theirs, $query, $tasks);
    }

    /**
     * PHP frees a function's lease before its statement, unless the function sees to it.
     *
     * @return list<Closure>
     */
    public function statementAfterLease(int $tasks): array
    {
        $find = static fn (ConnectionPool $pool, bool $freesFirst): Closure => self::loans(
            static function () use ($pool, $freesFirst): void {
                $lease = Lease::from($pool);
                $statement = $lease->connection()->get()->prepare('SELECT ?::int');
                $statement->execute([1]);
                $statement->fetchColumn();
                if ($freesFirst) {
                    unset($statement);
                }
            },
            $tasks,
        );

        return [$find($this->pdoPool('pgsql', true), false), $find($this->pdoPool('pgsql', true), true)];
    }

    /**
     * Two repositories each run a query, in one transaction.
     *
     * @return list<Closure>
     */
    public function transaction(string $driver): array
    {
        [$db, $pool] = [new Database($this->pdoPool($driver, true)), $this->pdoPool($driver, true)];
        $query = static fn (PDO $pdo): mixed => $pdo->query('SELECT 1')->fetchColumn();
        $byHand = static fn (PdoConnection $it): array
            => $it->transaction(static fn (PDO $pdo): array => [$query($pdo), $query($pdo)]);

        return [
            self::loans(
                static fn (): array => $db->transaction(static fn (): array => [$db->run($query), $db->run($query)]),
                1
            ),
            self::loans(static fn (): array => $pool->withConnection($byHand), 1),
        ];
    }

    /** @return list<string> */
    private static function login(string $driver): array
    {
        return $driver === 'pgsql' ? ['pool', 'postgres'] : ['root', 'mysql'];
    }

    private function pdoPool(string $driver, bool $resetSession): ConnectionPool
    {
        [$user, $database] = self::login($driver);
        $open = fn (): PDO => new PDO("$driver:host=127.0.0.1;port=$this->port;dbname=$database", $user);

        $pool = PdoConnection::pool($open, ['maxSize' => self::SIZE, 'resetSession' => $resetSession]);
        // A pool that has ever served two at once has a spare.
        $pool->withConnection(static fn (): mixed => $pool->withConnection(static fn (): mixed => null));

        return $this->pools[] = $pool;
    }

    /** @return list<Closure> */
    private static function sides(ConnectionPool $ours, SwoolePool $theirs, Closure $work, int $tasks): array
    {
        $callback = static fn (object $connection): mixed => $work($connection->get());

        return [
            self::loans(static fn (): mixed => $ours->withConnection($callback), $tasks),
            self::loans(static function () use ($theirs, $work): void {
                $work($handle = $theirs->get());
                $theirs->put($handle);
            }, $tasks),
        ];
    }

    private static function loans(Closure $loan, int $tasks): Closure
    {
        return static function (int $n) use ($loan, $tasks): void {
            $share = static function () use ($loan, $n, $tasks): void {
                for ($i = 0; $i < $n; $i += $tasks) {
                    $loan();
                }
            };
            Coroutine\batch(array_fill(0, $tasks, $share));
        };
    }
}
