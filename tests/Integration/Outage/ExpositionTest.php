<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Outage;

use DomainException;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Host;
use Windwalker\Pool\PoolStats;
use WindwalkerPool\Tests\Host\HostTestCase;
use WindwalkerPool\Tests\Support\Process;

/** Prometheus's own linter reads the metrics of pools in an outage. */
final class ExpositionTest extends HostTestCase
{
    private const NAMES = ['default', 'plain', "quote\" slash\\ newline\n} 1", "not UTF-8 \xff", "tab\t\r\0", 'café'];

    protected function setUp(): void
    {
        parent::setUp();
        self::skipUnless((bool) shell_exec('command -v promtool'), 'promtool is missing: install prometheus');
    }

    public function testLocalPoolsAndStoredStats(): void
    {
        $stats = array_map(fn ($name) => $this->inOutage(['name' => $name])->stats(), ['', ...self::NAMES]);
        $stored = unserialize(file_get_contents(dirname(__DIR__, 2) . '/fixtures/stats-0.1.txt'));

        self::assertAccepted(PoolStats::toPrometheus($stored, ...$stats));
    }

    public function testTheHostsPools(): void
    {
        $pools = array_map(fn ($name) => $this->inOutage(['name' => $name, 'hostMaxSize' => 2]), self::NAMES);

        self::assertCount(count($pools), $stats = Host::stats());
        self::assertAccepted(PoolStats::toPrometheus(...$stats));
    }

    private function inOutage(array $options): ConnectionPool
    {
        $options += ['breakerThreshold' => 1, 'outageGrace' => 600, 'waitTimeout' => 0.005, 'autoConnect' => true];
        $pool = $this->pool($options + ['onConnect' => static fn () => throw new DomainException()]);
        self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...));

        return $pool;
    }

    private static function assertAccepted(string $metrics): void
    {
        self::assertSame(count(self::NAMES), preg_match_all('/^windwalker_pool_breaker_open{.*} 1$/m', $metrics));
        self::assertPrints('', Process::run(['promtool', 'check', 'metrics'], $metrics));
    }
}
