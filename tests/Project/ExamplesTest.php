<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Project;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

final class ExamplesTest extends TestCase
{
    public static function examples(): array
    {
        return [
            ['1-query.php', '/Connection 1, use 2: 3 pears/'],
            ['2-failure.php', '/rolled back.*connection 1 still, and sees 12 apples/s'],
            ['3-sizing.php', '/No connections in pool\. +\[0 idle of 3\]/'],
            ['4-health.php', '/"max_lifetime":\d,?/'],
            ['5-leak-hunt.php', '/on line \d+: \$connection = \$pool->getConnection\(\);/'],
            ['6-closing.php', '/closes the 2 idle.*shut down/s'],
            ['7-queue-worker.php', '/7 left.*too few.*1 pears: 2 left.*created_total\S+ 1$/s'],
            ['8-swoole-server.php', '/^(503 busy\n){3}(200 12 apples\n){2}.* 0 borrowed and 0 open\.$/'],
            ['9-revolt.php', '/Task 1.*Task 2.*Task 3.*Task 4.*Task 5.*3 tasks had to wait/s'],
            ['10-outage.php', '/ 50 .*\n.*opened.*\n(.*down +0 +\d+ +[1-9]\d* +open\n){3}(.*\n)+.* 50 +0 +0 +closed/'],
            ['11-own-connection.php', '/was dropped.*The notes: \["finished"\]/s'],
            ['12-tenants.php', '/1 as Ada: 2 hats.*1 as Bo: 1 scarf.*1 as nobody: no such table/s'],
            ['13-transactions.php', '/^Order 1 is confirmed.\nOrder 2 asks for too many pears.\n1 order is stored/'],
        ];
    }

    /** @dataProvider examples */
    #[DataProvider('examples')]
    public function testItShowsWhatItSaysItDoes(string $script, string $pattern): void
    {
        str_contains($script, 'swoole') && self::needsSwoole();
        str_contains($script, 'revolt') && self::needsRevolt();
        $env = str_contains($script, 'revolt') ? Process::UNFREED : ['REVOLT_DIR' => ''];

        $process = Process::php(dirname(__DIR__, 2) . "/examples/$script", env: $env);

        self::assertSame(0, $process->status, $process->output);
        self::assertMatchesRegularExpression($pattern, $process->output);
        self::assertDoesNotMatchRegularExpression('/^(Warning|Notice|Deprecated): .* on line \d+$/m', $process->output);
    }

    public function testEveryExampleIsListedHere(): void
    {
        $scripts = array_map(basename(...), glob(dirname(__DIR__, 2) . '/examples/[0-9]*.php'));
        sort($scripts, SORT_NATURAL);

        self::assertSame($scripts, array_column(self::examples(), 0));
    }
}
