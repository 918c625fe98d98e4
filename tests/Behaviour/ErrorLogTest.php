<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** What a pool without a logger has to say. Each test has a process of its own, because the rate is a process's. */
final class ErrorLogTest extends TestCase
{
    private static function linesOf(string $code): array
    {
        $process = Process::code(<<<'PHP'
            ini_set('error_log', '');
            error_reporting(E_ALL & ~E_DEPRECATED);
            $pool = function (array $options, $logger = null) {
                $pool = new ConnectionPool($options, new PhpStack(), $logger);
                $pool->setConnectionBuilder(fn () => new FakeConnection());

                return $pool;
            };
            $failing = ['onReset' => fn () => throw new Exception("first\nsecond")];
            PHP . $code);
        self::assertSame(0, $process->status, $process->output);

        return array_filter(explode("\n", $process->output));
    }

    public function testAnUnknownOptionAndAFailedResetAreLoggedOnOneLineEach(): void
    {
        $expected = [
            'windwalker_pool: Unknown pool option "host_max_sise". Did you mean "hostMaxSize"?',
            'windwalker_pool: Error while resetting connection: first\nsecond',
        ];
        $code = '$pool($failing + ["host_max_sise" => 6])->withConnection("is_null");';

        self::assertSame($expected, self::linesOf($code));
    }

    public function testANullLoggerSilencesIt(): void
    {
        self::assertSame([], self::linesOf(<<<'PHP'
            $pool($failing + ['typo' => 6], new Psr\Log\NullLogger())->withConnection('is_null');
            $pool($failing)->setLogger(new Psr\Log\NullLogger())->withConnection('is_null');
            PHP));
    }

    public function testAFloodIsCutShortAndHidesNothingElse(): void
    {
        $lines = self::linesOf(<<<'PHP'
            array_map(fn () => $pool($failing)->withConnection('is_null'), range(1, 500));
            $pool(['typo' => 6]);
            PHP);

        self::assertCount(11, $lines);
        self::assertStringContainsString('left out', $lines[9]);
        self::assertStringContainsString('"typo"', $lines[10]);
    }
}
