<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Support\TestCase;

final class FpmTest extends TestCase
{
    public static function modes(): array
    {
        return ['opcache' => [false], 'preloading' => [true]];
    }

    /** @dataProvider modes */
    #[DataProvider('modes')]
    public function testTenThousandRequestsLeaveNoTraceInTheWorker(bool $preloads): void
    {
        self::skipUnless(Fpm::program() !== null, 'There is no PHP-FPM for this PHP');
        self::skipUnless(extension_loaded('Zend OPcache'), 'This PHP lacks opcache');
        $user = posix_getpwuid(posix_geteuid())['name'];
        $preload = ['opcache.preload=' . __DIR__ . '/site/preload.php', "opcache.preload_user=$user"];
        $settings = ['opcache.enable=1', 'display_errors=0', 'log_errors=0', 'memory_limit=64M'];
        $fpm = new Fpm([...$settings, ...($preloads ? $preload : [])]);
        $answers = static function (int $from, int $to) use ($fpm): array {
            $get = static fn (int $number) => $fpm->request(__DIR__ . '/site/index.php', "number=$number");

            return array_values(array_unique(array_map($get, range($from, $to))));
        };

        [$first] = $early = $answers(1, 1_000);
        $seen = json_decode($first, true);
        $before = self::residentKilobytes($seen['worker']);
        $late = $answers(1_001, 10_000);

        $expected = ['id' => 1, 'state' => 'ACTIVE', 'borrows' => 1, 'cached' => true, 'preloaded' => $preloads];
        self::assertSame($expected, array_diff_key($seen, ['worker' => 0]));
        self::assertSame([[$first], [$first]], [$early, $late], $fpm->log());
        self::assertLessThan(256, self::residentKilobytes($seen['worker']) - $before);
    }

    private static function residentKilobytes(int $process): int
    {
        preg_match('/RssAnon:\s+(\d+)/', file_get_contents("/proc/$process/status"), $size);

        return (int) $size[1];
    }
}
