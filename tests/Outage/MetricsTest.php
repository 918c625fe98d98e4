<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Outage;

use PHPUnit\Framework\Attributes\DataProvider;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\PoolStats;

final class MetricsTest extends OutageTestCase
{
    private const WAITS = 'db_client_connection_wait_time_seconds';

    public static function busyCalls(): array
    {
        return [['connect'], ['ping'], ['reset'], ['disconnect']];
    }

    /** @dataProvider busyCalls */
    #[DataProvider('busyCalls')]
    public function testAConnectionInThePoolsHandsIsBusy(string $call): void
    {
        $this->on('Fibers');
        $pool = $this->connecting(['heartbeat' => 'lazy']);
        $this->inLoop(function () use ($pool, $call) {
            $this->database->hang($call);
            $this->spawn(static function () use ($pool) {
                $pool->getConnection()->release();
                $pool->dropConnection($pool->getConnection());
            });
            $this->until(fn () => $this->database->stuck === 1);

            self::assertStats(['total' => 1, 'busy' => 1], $pool);
            self::assertSame(1.0, self::samples($pool)['windwalker_pool_busy_connections']);
        });
    }

    public function testTheBreakerAndFailedConnectsAreExposed(): void
    {
        $pool = $this->connecting(['breakerThreshold' => 1]);
        $names = ['breaker_open', 'create_failures_total', 'dropped_total,reason="connect_failed"'];
        $read = static fn () => array_map(static fn ($name) => self::samples($pool)["windwalker_pool_$name"], $names);
        self::assertSame([0.0, 0.0, 0.0], $read());

        $this->database->fail('connect');
        self::tryBorrow($pool);

        self::assertSame([1.0, 1.0, 1.0], $read());
        self::assertTrue(json_decode(json_encode($pool->stats()))->breakerOpen);
    }

    public function testAWaitCountsInEveryBucketThatItFits(): void
    {
        $this->on('Fibers');
        $pool = $this->connecting();
        $this->inLoop(function () use ($pool) {
            $held = $pool->getConnection();
            $this->queue($pool, 'waiter');
            usleep(6_000);
            $held->release();
        });
        [$samples, $seconds] = [self::samples($pool), $pool->stats()->waitSeconds];

        self::assertGreaterThan(0.005, $seconds);
        foreach ([0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10] as $bound) {
            self::assertSame((float) ($seconds <= $bound), $samples[self::WAITS . "_bucket,le=\"$bound\""]);
        }
        self::assertSame([1.0, 1.0], [$samples[self::WAITS . '_bucket,le="+Inf"'], $samples[self::WAITS . '_count']]);
        self::assertSame($seconds, $samples[self::WAITS . '_sum']);
    }

    public function testTheHistogramSurvivesStorageAndAddsUp(): void
    {
        $pool = $this->connecting(['breakerThreshold' => 1, 'outageGrace' => self::LONG, 'waitTimeout' => 0.002]);
        $this->database->fail('connect');
        self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...));
        $stats = $pool->stats();

        $text = PoolStats::toPrometheus($stats, unserialize(serialize($stats)));

        self::assertStringContainsString('# TYPE ' . self::WAITS . " histogram\n", $text);
        self::assertStringContainsString('le="10"} ' . 2 * $stats->waits . "\n", $text);
        self::assertStringContainsString("breaker_open{db_client_connection_pool_name=\"default\"} 1\n", $text);
    }

    /** By name and labels, less that of the unnamed pool. */
    private static function samples(ConnectionPool $pool): array
    {
        $pattern = '/^(\w+){db_client_connection_pool_name="default"(.*)} (.*)$/m';
        preg_match_all($pattern, PoolStats::toPrometheus($pool->stats()), $samples, PREG_SET_ORDER);

        return array_column(array_map(static fn ($it) => [$it[1] . $it[2], (float) $it[3]], $samples), 1, 0);
    }
}
