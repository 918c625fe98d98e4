<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Host;

use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

final class KillTest extends TestCase
{
    public function testAThousandKillsAndStopsPassNoLimitLoseNoPlaceAndLowerNoCounter(): void
    {
        self::skipUnless(function_exists('pcntl_fork'), 'pcntl is missing');
        $folder = new Scratch();

        $process = Process::php(__DIR__ . '/chaos.php', [$folder->path, '4', '1000']);

        $seen = json_decode($process->output, true) ?? self::fail($process->output);
        $expected = ['kills' => 1000, 'stops' => 1000, 'crashes' => 0, 'falls' => 0, 'places' => 4, 'peak' => 4];
        self::assertSame($expected, array_diff_key($seen, ['opened' => 0]));
        self::assertGreaterThan(1000, $seen['opened'], 'The workers were hardly at work');
    }
}
