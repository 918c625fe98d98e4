<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use Generator;
use WindwalkerPool\Benches\Host\Run;
use WindwalkerPool\Tests\Integration\Host\Site as HostSite;
use WindwalkerPool\Tests\Integration\Servers\Nginx;
use WindwalkerPool\Tests\Integration\Servers\PgBouncer;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

/** More workers than places, on a server that admits eight sessions. */
final class Crowd
{
    private const WORKERS = 20;
    private const LIMIT = 6;
    private const REQUESTS = 600;
    private const WORK = "SELECT count(*), pg_sleep(0.005) FROM pg_stat_activity WHERE usename = 'web'";

    public function __construct(private Postgres $postgres)
    {
    }

    /** @return Generator<string, list<string>> */
    public function rows(): Generator
    {
        HostSite::admit(8, $this->postgres);
        foreach ([4, 20] as $atOnce) {
            $site = new Site(true, self::WORKERS, self::LIMIT);
            yield "$atOnce requests at a time" => self::measure($site, $this->postgres->port, $atOnce);
            $site->fpm->stop();

            $site = new Site(true, self::WORKERS, self::LIMIT);
            $site->front = new Nginx($site->fpm, self::LIMIT);
            yield "The same behind nginx's `keepalive`" => self::measure($site, $this->postgres->port, $atOnce);
            $site->fpm->stop();

            $bouncer = new PgBouncer($this->postgres, self::LIMIT);
            yield 'The same through PgBouncer, with reuse off'
                => self::measure(new Site(false, self::WORKERS), $bouncer->port, $atOnce);
            $bouncer->stop();
        }
    }

    /** @return list<string> */
    private static function measure(Site $site, int $port, int $atOnce): array
    {
        $dsn = "pgsql:host=127.0.0.1;port=$port;dbname=postgres;sslmode=disable";
        $request = ['dsn' => $dsn, 'sql' => 'SELECT pg_backend_pid()', 'work' => self::WORK];
        $answers = $site->load(array_fill(0, self::REQUESTS, $request), $atOnce);
        [$sessions, $waits] = [array_unique(array_column($answers, 0)), array_column($answers, 1)];

        return [
            count($answers) . ' of ' . self::REQUESTS,
            (string) max(array_column($answers, 3)),
            sprintf('%.0f%%', 100 - 100 * count($sessions) / count($answers)),
            sprintf('%.0f ms', Run::percentile($waits, 99)),
            sprintf('%.0f ms', max($waits)),
        ];
    }
}
