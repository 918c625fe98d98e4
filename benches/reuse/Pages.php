<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use Generator;
use PDO;
use WindwalkerPool\Tests\Integration\Reuse\Client;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;
use WindwalkerPool\Tests\Integration\Servers\Relay;

/** Each page, with each way to get its session. Every generator gives rows, the heading first. */
final class Pages
{
    private const WORKERS = 4;
    private const DISABLE_PREPARES = 1000;

    /** @var array<string, float> Against plain PDO, for the chart. */
    public array $gains = [];

    public function __construct(private Servers $servers)
    {
    }

    /** @return Generator<list<string>> */
    public function real(): Generator
    {
        $peers = ['plain PDO', 'persistent PDO', 'that without prepares', 'local PgBouncer'];
        yield ['Page of ten queries', 'Round trips', 'With plain PDO', 'Requests a second', ...self::against($peers)];
        foreach (['Laravel', 'Doctrine'] as $page) {
            foreach (Servers::NAMES as $driver => $name) {
                foreach (['1 ms away' => 0.001, 'loopback' => 0] as $place => $delay) {
                    $request = $this->servers->request($driver, $page);
                    $relay = new Relay($this->servers->byDriver[$driver], delay: $delay);
                    $relayed = ['port' => $relay->port] + $request;
                    $trips = array_map(
                        static fn (?array $it): string => self::trips($it, $relay, $relayed),
                        [[], null]
                    );
                    $rates = $this->race($delay ? $relayed : $request, $peers, $delay ? 1 : self::WORKERS);
                    $this->gains["$page, $name, $place"] = $rates['reuse'] / $rates['plain PDO'];

                    yield ["$page, $name, $place", ...$trips, ...Race::cells($rates, $peers)];
                }
            }
        }
    }

    /** @return Generator<list<string>> */
    public function ofOneQuery(): Generator
    {
        $peers = ['plain PDO', 'persistent PDO', 'local PgBouncer', 'PgBouncer with SCRAM'];
        yield ['Page of one query', 'Found a session', 'Requests a second', ...self::against($peers)];
        [$postgres, $mariaDb] = [$this->servers->request('pgsql', 'query'), $this->servers->request('mysql', 'query')];
        $relay = new Relay($this->servers->byDriver['pgsql'], delay: 0.001);
        $bouncer = new PgBouncer($this->servers->byDriver['pgsql'], settings: 'pool_mode = transaction');
        $shared = ['port' => $bouncer->port, 'options' => [self::DISABLE_PREPARES => 1]];
        $rows = [
            'PostgreSQL' => [$postgres, $peers, self::WORKERS],
            'PostgreSQL, 1 ms away' => [['port' => $relay->port] + $postgres, $peers, 1],
            'PostgreSQL with TLS' => [['sslmode' => 'require'] + $postgres, [], self::WORKERS],
            'PgBouncer with SCRAM, `pooler = transaction`' => [
                $shared + $postgres, [], self::WORKERS, ['pooler' => 'transaction']
            ],
            'MariaDB' => [$mariaDb, [], self::WORKERS],
            'MariaDB with TLS' => [['options' => Client::optionsForMysqlWithTls()] + $mariaDb, [], self::WORKERS],
        ];
        foreach ($rows as $name => $row) {
            $on = new Site($row[3] ?? [], self::WORKERS);
            $rates = $this->race($row[0], ['plain PDO', 'persistent PDO', ...$row[1]], $row[2], $on);

            yield [$name, sprintf('%.1f%%', 100 * $on->statistics()['reused']), ...Race::cells($rates, $peers)];
        }
    }

    /** @return Generator<list<string>> */
    public function others(): Generator
    {
        yield ['Other work', 'Requests a second', 'Against reuse off'];
        $rows = ['mysqli' => [1, [$this->servers->request('mysql', 'mysqli')]]];
        $rows['`pg_connect()`'] = [1, [$this->servers->request('pgsql', 'pg_connect')]];
        foreach (Servers::NAMES as $driver => $name) {
            $as = fn (string $user): array => compact('user') + $this->servers->request($driver, 'query');
            $rows["A row of 10 MB, $name"] = [1, [$this->servers->request($driver, 'large row')]];
            $rows["10,000 statements, $name"] = [1, [$this->servers->request($driver, 'many statements')]];
            foreach ([[12, self::WORKERS], [100, self::WORKERS], [100, 1]] as [$logins, $workers]) {
                $requests = array_map($as, array_slice(Servers::users(), 0, $logins));
                $rows["$logins logins in turn, $workers at a time, $name"] = [$workers, $requests];
            }
        }
        foreach ($rows as $name => [$workers, $requests]) {
            $contender = static fn (?array $reuse): array => [new Site($reuse, $workers), $requests];
            $rates = (new Race($workers))->run(['reuse' => $contender([]), 'off' => $contender(null)]);

            yield [$name, ...Race::cells($rates, ['off'])];
        }
    }

    /**
     * @param list<string> $peers
     * @return list<string>
     */
    public static function against(array $peers): array
    {
        return array_map(static fn (string $peer): string => "Against $peer", $peers);
    }

    /**
     * @param ?array<string, string> $reuse
     * @param array<string, mixed> $request
     */
    private static function trips(?array $reuse, Relay $relay, array $request): string
    {
        ($site = new Site($reuse, 1))->load([$request], 3, 1);

        return sprintf('%.0f', $relay->roundTripsOf(static fn (): array => $site->load([$request], 20, 1)) / 20);
    }

    /**
     * @param array<string, mixed> $request
     * @param list<string> $peers
     * @return array<string, float>
     */
    private function race(array $request, array $peers, int $atOnce, ?Site $on = null): array
    {
        $with = static fn (array $options): array => array_replace_recursive($request, compact('options'));
        $requests = ['plain PDO' => $request, 'persistent PDO' => $with([PDO::ATTR_PERSISTENT => 1])];
        if ($request['driver'] === 'pgsql') {
            $bouncer = new PgBouncer($this->servers->byDriver['pgsql'], serverPort: $request['port']);
            $requests += [
                'that without prepares' => $with([PDO::ATTR_PERSISTENT => 1, self::DISABLE_PREPARES => 1]),
                'local PgBouncer' => Servers::locally($bouncer) + $request,
                'PgBouncer with SCRAM' => ['port' => $bouncer->port] + $request,
            ];
        }
        // Each has workers of its own, because a persistent handle keeps its first attributes.
        $contender = static fn (array $request): array => [new Site(null, self::WORKERS), [$request]];
        $contenders = array_map($contender, array_intersect_key($requests, array_flip($peers)));

        return (new Race($atOnce))->run(['reuse' => [$on ?? new Site([], self::WORKERS), [$request]]] + $contenders);
    }
}
