<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use Generator;
use WindwalkerPool\Benches\Host\Run;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;

/** More workers than sessions. Each request runs a query of 5 ms. */
final class Crowd
{
    private const WORKERS = 20;
    private const LIMIT = 6;
    private const PEERS = ['local PgBouncer', 'PgBouncer with SCRAM'];

    public function __construct(private Servers $servers)
    {
    }

    /** @return Generator<list<string>> Rows, the heading first. */
    public function rows(): Generator
    {
        yield ['20 requests at a time', 'Found a session', '99% end within', 'Requests a second',
            ...Pages::against(self::PEERS)];
        foreach (Servers::NAMES as $driver => $name) {
            $request = $this->servers->request($driver, 'slow query');
            $limited = ['host_max_size' => self::LIMIT];
            yield ["$name, 20 workers, a limit of 6", ...$this->measure(
                new Site($limited, self::WORKERS),
                [$request],
                true
            )];
            yield ['The same with 150 workers', ...$this->measure(new Site($limited, 150), [$request])];
            $logins = [$request, ['user' => 'user1'] + $request];
            yield ['The same with 20, and two logins', ...$this->measure(new Site($limited, self::WORKERS), $logins)];
            $recycled = new Site([], self::WORKERS, 'pm.max_requests = 5');
            yield ['No limit, and `pm.max_requests = 5`', ...$this->measure($recycled, [$request])];
        }
    }

    /** @return Generator<list<string>> Rows, the heading first. */
    public function quiet(): Generator
    {
        yield ['One request at a time', 'Sessions 4 s after a burst of 20', 'Processor time to move a session'];
        foreach (Servers::NAMES as $driver => $name) {
            [$site, $slow] = [new Site([], self::WORKERS), [$this->servers->request($driver, 'slow query')]];
            $site->load($slow, 200, self::WORKERS);
            for ($until = microtime(true) + 4; microtime(true) < $until;) {
                $site->load($slow, 10, 1);
            }
            $sessions = $site->statistics()['total'];

            yield [$name, "$sessions", sprintf('%.0f µs', self::costOfMove($this->servers->request($driver, 'query')))];
        }
    }

    /**
     * Two workers serve in turn, so each page takes the other's session. Persistent PDO shows what the turns
     * alone cost.
     *
     * @param array<string, mixed> $request
     */
    private static function costOfMove(array $request): float
    {
        $cost = static function (Site $site, array $request): float {
            $before = $site->processorNanoseconds();
            foreach (range(1, 300) as $_) {
                $site->load([$request], 1, 1);
                usleep(1500);
            }

            return ($site->processorNanoseconds() - $before) / 300e3;
        };
        $sites = [new Site([], 2), new Site([], 1), new Site(null, 2), new Site(null, 1)];
        $persistent = ['options' => [\PDO::ATTR_PERSISTENT => 1]] + $request;
        $lap = static function () use ($cost, $sites, $request, $persistent): float {
            [$moving, $staying, $inTurn, $alone] = array_map(
                $cost,
                $sites,
                [$request, $request, $persistent, $persistent]
            );

            return $moving - $staying - ($inTurn - $alone);
        };

        return Run::percentile(array_map($lap, range(1, 5)), 50);
    }

    /**
     * @param non-empty-list<array<string, mixed>> $requests
     * @return list<string>
     */
    private function measure(Site $site, array $requests, bool $hasPeers = false): array
    {
        $contenders = ['reuse' => [$site, $requests]];
        if ($hasPeers && $requests[0]['driver'] === 'pgsql') {
            [$bouncer, $off] = [
                new PgBouncer($this->servers->byDriver['pgsql'], self::LIMIT), new Site(null, self::WORKERS)
            ];
            $contenders['local PgBouncer'] = [$off, [Servers::locally($bouncer) + $requests[0]]];
            $contenders['PgBouncer with SCRAM'] = [$off, [['port' => $bouncer->port] + $requests[0]]];
        }
        $rates = (new Race(self::WORKERS, 0.4))->run($contenders);
        [, $answers] = $site->load($requests, 1500, self::WORKERS);

        return [
            sprintf('%.0f%%', 100 - 100 * count(array_unique(array_column($answers, 0))) / count($answers)),
            sprintf('%.0f ms', Run::percentile(array_column($answers, 1), 99)),
            ...Race::cells($rates, self::PEERS),
        ];
    }
}
