<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Host;

use Generator;
use WindwalkerPool\Tests\Integration\Host\Site;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Support\Framework;

/** Workers that make a new pool in each request. */
final class WebRows
{
    private const WORKERS = 20;
    private const REQUESTS = 100;
    private const LIMIT = 6;

    public function __construct(private Postgres $postgres)
    {
    }

    /** @return Generator<string, string> */
    public function rows(): Generator
    {
        $server = Fpm::program() ? 'PHP-FPM' : "PHP's built-in server";
        yield "Joining, in a request of $server" => $this->joining(requests: 200, pause: 0);
        yield 'The same, after a second without requests' => $this->joining(requests: 10, pause: 1.05);

        $direct = ['dsn' => Site::admit(8, $this->postgres)->address()];
        $limited = $direct + ['limit' => self::LIMIT];
        yield "$server, 20 workers, PostgreSQL admits 8: no limit" => $this->burst($direct);
        yield 'The same with `hostMaxSize` 6' => $this->burst($limited);

        $missing = Framework::whyMissing() ? 'Not run: ' . Framework::whyMissing() : null;
        $framework = ['framework' => Framework::folder()];
        yield "windwalker/database on $server: no limit" => $missing ?? $this->burst($direct + $framework);
        yield 'windwalker/database with `hostMaxSize` 6' => $missing ?? $this->burst($limited + $framework);

        $bouncer = PgBouncer::program() ? new PgBouncer($this->postgres, self::LIMIT) : null;
        yield "$server with no limit, through PgBouncer with 6 sessions"
            => $bouncer ? $this->burst(['dsn' => $bouncer->address()]) : 'Not run: install PgBouncer';
    }

    /** @param array<string, int|string> $query */
    private function burst(array $query): string
    {
        $site = new Site(self::WORKERS);
        // Fills opcache.
        $site->get('query', $query);

        $began = hrtime(true);
        $answers = $site->load('query', array_fill(0, self::REQUESTS, $query));
        $seconds = (hrtime(true) - $began) / 1e9;

        return sprintf(
            '%d of %d succeed, in %.2f s; at most %d connections to %s',
            $answers['ok'] ?? 0,
            self::REQUESTS,
            $seconds,
            $site->journal->replay()['peak'],
            $query['dsn'] === $this->postgres->address() ? 'PostgreSQL' : 'PgBouncer',
        );
    }

    /** What a host-wide pool costs beyond a local one. Each kind has a worker to itself. */
    private function joining(int $requests, float $pause): string
    {
        [$sites, $samples] = [[self::LIMIT => new Site(1), -1 => new Site(1)], []];
        for ($sent = 0; $sent <= $requests; $sent++) {
            $sent && usleep((int) ($pause * 1e6));
            // Whichever goes first finds the processor's caches colder.
            $sites = array_reverse($sites, preserve_keys: true);
            foreach ($sites as $limit => $site) {
                $query = http_build_query(['dsn' => $this->postgres->address(), 'limit' => $limit]);
                $samples[$limit][] = json_decode($site->server->request(__DIR__ . '/join.php', $query));
            }
        }
        // A worker's first request opens and maps the file.
        $median = static fn (int $limit, string $part): float
            => Run::percentile(array_column(array_slice($samples[$limit], 1), $part), 50) / 1000;
        [$join, $connect] = [$median(self::LIMIT, 'pool') - $median(-1, 'pool'), $median(-1, 'connect')];

        return sprintf('%.0f µs, %.1f%% of a connect (%.0f µs)', $join, 100 * $join / $connect, $connect);
    }
}
