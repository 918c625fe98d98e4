<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Host;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\Framework;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** Web workers against a PostgreSQL that admits 8. */
final class WebTest extends TestCase
{
    private static ?Postgres $postgres = null;

    protected function setUp(): void
    {
        self::skipUnless(Postgres::program() && extension_loaded('pdo_pgsql'), 'PostgreSQL or pdo_pgsql is missing');
        self::$postgres ??= Site::admit(8, new Postgres());
        Eventually::holds(static fn () => self::$postgres->sessions() === []);
    }

    public static function tearDownAfterClass(): void
    {
        self::$postgres = null;
    }

    public static function layers(): array
    {
        return ['PdoConnection' => [false], 'windwalker/database' => [true]];
    }

    /** @dataProvider layers */
    #[DataProvider('layers')]
    public function testTwentyWorkersAreRefusedWithoutALimitAndServedWithOne(bool $usesFramework): void
    {
        $usesFramework && self::skipUnless(!Framework::whyMissing(), 'windwalker/database: ' . Framework::whyMissing());
        $layer = $usesFramework ? ['framework' => Framework::folder()] : [];
        $site = new Site(20);
        $load = static fn (array $query) => $site->load('query', array_fill(0, 100, $query + $layer));

        // On a busy machine, too few requests of one round may overlap.
        Eventually::holds(static function () use ($site, $load) {
            self::assertSame(['ok' => 100], $load(self::query(6)));

            return self::stats($site)['waits'] > 0;
        });
        self::assertLessThanOrEqual(6, $site->journal->replay()['peak']);
        Eventually::holds(static fn () => isset($load(self::query())['too many clients']));
    }

    public function testRequestsThatNeedTwoConnectionsAreServedAndNoneWaitsOutItsTimeOut(): void
    {
        $answers = (new Site(20))->load('read-and-write', array_fill(0, 40, self::query(6)));

        self::assertSame(40, $answers['ok'] + ($answers['refused'] ?? 0), json_encode($answers));
        self::assertGreaterThanOrEqual(36, $answers['ok']);
    }

    public function testEveryWorkerAndTheCommandLineReadExactTotals(): void
    {
        $site = new Site(20);
        $site->load('query', array_fill(0, 100, self::query(6)));

        $stats = self::settled($site);
        $expected = ['maxSize' => 6, 'total' => 0, 'waiting' => 0, 'borrows' => 100, 'created' => 100];
        self::assertSame($expected, array_intersect_key($stats, $expected));
        $scrapes = $site->load('stats', array_fill(0, 60, []));
        self::assertCount(1, $scrapes);
        self::assertSame([$stats], json_decode(key($scrapes), true));
    }

    public function testRequestsThatEndBadlyUnderLoadNeitherPassTheLimitNorLoseAPlace(): void
    {
        $site = new Site(20);
        $ends = ['release', 'exit', 'exception', 'fatal error', 'memory limit'];
        $queries = array_map(static fn (int $number) => self::query(3, $ends[$number % 5]), range(1, 100));

        self::assertSame(['ok' => 100], $site->load('query', $queries));
        self::assertSame(['opened' => 100, 'peak' => 3], $site->journal->replay());
        self::assertSame(100, self::settled($site)['borrows']);
    }

    public static function timeLimits(): array
    {
        return [
            'max_execution_time' => ['time limit', '', 'Maximum execution time'],
            'request_terminate_timeout' => ['hang', 'request_terminate_timeout = 2', 'execution timed out'],
        ];
    }

    /** @dataProvider timeLimits */
    #[DataProvider('timeLimits')]
    public function testARequestThatRunsOutOfTimeGivesItsPlaceBack(string $end, string $setting, string $logged): void
    {
        self::needsFpm();
        $site = new Site(2, "$setting\ncatch_workers_output = yes\nphp_flag[log_errors] = on");

        $site->get('query', self::query(1, $end));

        self::assertSame(['ok' => 4], $site->load('query', array_fill(0, 4, self::query(1))));
        self::assertSame(5, self::settled($site)['borrows']);
        self::assertStringContainsString($logged, $site->server->log());
    }

    public function testReloadsThatEndHoldersAndWaitersLoseNoPlaceAndNoCount(): void
    {
        self::needsFpm();
        $site = new Site(8);
        foreach (range(1, 3) as $round) {
            $cutOff = array_map(static fn () => $site->send('query', self::query(3, 'hang')), range(1, 8));
            Eventually::holds(static fn () => $site->journal->replay()['opened'] >= 3 * $round);
            Eventually::holds(static fn () => self::stats($site)['waiting'] === 5);
            self::assertSame(3, self::stats($site)['borrowed']);

            array_map($site->journal->writeOff(...), $site->server->workers());
            $site->server->reload();
            array_map(fclose(...), $cutOff);

            self::assertGreaterThanOrEqual(3 * $round, self::settled($site)['borrows']);
        }

        self::assertSame(['ok' => 24], $site->load('query', array_fill(0, 24, self::query(3))));
        self::assertSame(['opened' => 33, 'peak' => 3], $site->journal->replay());
    }

    public function testPhpinfoShowsANameAsText(): void
    {
        $page = (new Site(1))->get('info', ['name' => '<script>']);

        self::assertStringContainsString('Host pool &quot;&lt;script&gt;&quot;', $page);
        self::assertStringNotContainsString('<script>', $page);
    }

    private static function needsFpm(): void
    {
        self::skipUnless(Fpm::program() !== null, 'There is no PHP-FPM for this PHP');
    }

    private static function query(?int $limit = null, string $end = 'release'): array
    {
        return ['dsn' => self::$postgres->address(), 'limit' => $limit, 'end' => $end];
    }

    /** As the command line sees them. */
    private static function stats(Site $site): array
    {
        $command = [PHP_BINARY, "-dwindwalker_pool.host_dir=$site->hostDir", __DIR__ . '/pages/stats.php'];

        return json_decode(Process::run($command)->output, true, flags: JSON_THROW_ON_ERROR)[0];
    }

    /** A response is sent a moment before its request has ended. */
    private static function settled(Site $site): array
    {
        Eventually::holds(static fn () => self::stats($site)['workers'] === 0);

        return self::stats($site);
    }
}
