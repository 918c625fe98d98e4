<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Outage;

use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\PoolStats;
use WindwalkerPool\Tests\Support\TestCase;

/** What an earlier release serialized has none of the properties that came after it. */
final class StoredDataTest extends TestCase
{
    public function testOptionsOpenWithEveryLaterFeatureOff(): void
    {
        $options = self::open('options-0.1.txt');
        $later = [
            'autoConnect' => false,
            'onConnect' => null,
            'driverTimeout' => -1,
            'breakerThreshold' => 0,
            'outageGrace' => 0,
        ];

        self::assertSame($later, array_intersect_key(get_object_vars($options), $later));
        self::assertSame(array_keys(get_object_vars(new PoolOptions())), array_keys(get_object_vars($options)));
        self::assertFalse($this->equip(new ConnectionPool($options))->getConnection()->isConnected());
    }

    public function testOptionsOfTheSecondFormatKeepTheirValuesAndResetSessions(): void
    {
        $options = self::open('options-format-2.txt');
        $kept = [$options->maxSize, $options->waitTimeout, $options->name, $options->outageGrace, $options->lifo];

        self::assertSame([9, 0.25, 'döb "x"', 2.5, true], $kept);
        self::assertTrue($options->resetSession);
    }

    public function testStatsOpenWithTheirValuesAndDefaultsForTheRest(): void
    {
        $expected = [
            'name' => 'orders', 'maxSize' => 8, 'total' => 3, 'idle' => 2, 'borrowed' => 1, 'waiting' => 0,
            'borrows' => 40, 'created' => 5, 'createFailures' => 6, 'waits' => 7, 'waitSeconds' => 0.75,
            'timeouts' => 4, 'rejected' => 9, 'leaks' => 1, 'dropped' => ['max_uses' => 2],
            'holders' => [['id' => 5, 'heldSeconds' => 1.5, 'borrowedAt' => ['/app/order.php:12']]],
            'busy' => 0, 'breakerOpen' => false, 'workers' => 1,
        ];
        $stats = self::open('stats-0.1.txt');

        self::assertSame($expected, $stats->jsonSerialize());
        self::assertSame($expected, unserialize(serialize($stats))->jsonSerialize());
    }

    public function testStatsOfTheSecondFormatOpenWhole(): void
    {
        $stats = self::open('stats-format-2.txt');

        self::assertSame(['shop', 2, ['requested' => 1]], [$stats->name, $stats->borrows, $stats->dropped]);
        $stored = file_get_contents(dirname(__DIR__) . '/fixtures/stats-format-2.txt');
        self::assertStringContainsString(substr(strstr($stored, '{'), 0, -1), serialize($stats));
        $connects = 'db_client_connection_create_time_seconds_count{db_client_connection_pool_name="shop"} 0';
        self::assertStringContainsString($connects, PoolStats::toPrometheus($stats));
    }

    public function testOptionsAndStatsOfTheThirdFormatAreStoredAgainAsTheyWere(): void
    {
        foreach (['options-format-3.txt', 'stats-format-3.txt'] as $fixture) {
            self::assertStringEqualsFile(dirname(__DIR__) . "/fixtures/$fixture", serialize(self::open($fixture)));
        }
    }

    public function testTheirWaitsAreInTheHistogramsLastBucket(): void
    {
        $lines = explode("\n", PoolStats::toPrometheus(self::open('stats-0.1.txt')));

        $name = 'db_client_connection_pool_name="orders"';
        $expected = [
            "db_client_connection_idle_min{{$name}} 2",
            "db_client_connection_wait_time_seconds_bucket{{$name},le=\"10\"} 0",
            "db_client_connection_wait_time_seconds_bucket{{$name},le=\"+Inf\"} 7",
            "db_client_connection_wait_time_seconds_sum{{$name}} 0.75",
            "db_client_connection_wait_time_seconds_count{{$name}} 7",
        ];
        self::assertSame([], array_diff($expected, $lines));
    }

    private static function open(string $fixture): object
    {
        return unserialize(file_get_contents(dirname(__DIR__) . "/fixtures/$fixture"));
    }
}
