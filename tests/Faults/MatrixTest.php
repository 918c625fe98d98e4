<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Faults;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

final class MatrixTest extends TestCase
{
    public static function faults(): array
    {
        $faults = ['throw', 'suspend', 're-enter', 'free the pool', 'exit', 'fatal error', 'memory limit'];

        return array_combine($faults, array_chunk($faults, 1));
    }

    /** @dataProvider faults */
    #[DataProvider('faults')]
    public function testTheRulesHoldOrTheProcessEndsAsPhpWould(string $fault): void
    {
        self::skipUnless(function_exists('pcntl_fork'), 'pcntl is missing');
        self::skipUnless($fault !== 'memory limit' || getenv('USE_ZEND_ALLOC') !== '0', 'There is no limit to hit');
        $env = in_array($fault, ['exit', 'fatal error'], true) ? Process::UNFREED : [];
        $folder = new Scratch();

        self::assertPrints('', Process::php(__DIR__ . '/matrix.php', [$fault, $folder->path], $env));
    }
}
