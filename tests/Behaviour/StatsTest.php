<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use Error;
use TypeError;
use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\PoolStats;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

final class StatsTest extends TestCase
{
    public function testItCountsWhatThePoolHasDone(): void
    {
        $pool = $this->pool(['name' => 'orders', 'maxSize' => 3]);
        [$kept, $returned, $dropped] = self::borrow($pool, 3);
        self::assertThrows(ConnectionPoolException::class, $pool->getConnection(...));
        $returned->release();
        $pool->dropConnection($dropped);

        $json = json_decode(json_encode($pool->stats()), true);

        self::assertSame([$kept->getId()], array_column($json['holders'], 'id'));
        self::assertSame([
            'name' => 'orders', 'maxSize' => 3, 'total' => 2, 'idle' => 1, 'borrowed' => 1, 'waiting' => 0,
            'borrows' => 3, 'created' => 3, 'createFailures' => 0, 'waits' => 0, 'waitSeconds' => 0,
            'timeouts' => 0, 'rejected' => 1, 'leaks' => 0, 'dropped' => ['requested' => 1],
            'busy' => 0, 'breakerOpen' => false, 'workers' => 1,
        ], array_diff_key($json, ['holders' => 0]));
    }

    public function testItIsAReadOnlySnapshot(): void
    {
        $pool = $this->pool();
        $stats = $pool->stats();
        $pool->init();

        self::assertSame(0, $stats->total);
        self::assertThrows(Error::class, static fn () => $stats->total = 5);
        self::assertThrows(Error::class, static fn () => $stats->extra = 5);
        self::assertStringContainsString('"dropped":{},"holders":[]', json_encode($stats));
    }

    public function testAHoldersTimeRuns(): void
    {
        $pool = $this->pool();
        $held = $pool->getConnection();
        usleep(50_000);

        self::assertGreaterThan(0.02, $pool->stats()->holders[0]['heldSeconds']);
    }

    public function testTheTraceDepthSaysHowFarOutTheSiteGoes(): void
    {
        $pool = $this->pool(['borrowTraceDepth' => 2]);
        $line = __LINE__;
        $inner = static fn () => $pool->withConnection(static fn () => $pool->stats()->holders[0]['borrowedAt']);
        $outer = static fn () => $inner();

        self::assertSame([__FILE__ . ':' . ($line + 1), __FILE__ . ':' . ($line + 2)], $outer());
        $pool->options->borrowTraceDepth = 1;
        self::assertCount(1, $outer());
        $pool->options->borrowTraceDepth = 0;
        self::assertSame([], $outer());
    }

    public function testTheSiteIsNotASubclassPassingTheCallOn(): void
    {
        $pool = $this->equip(new class extends ConnectionPool {
            public function getConnection(): ConnectionInterface
            {
                return parent::getConnection();
            }
        });

        [$held, $line] = [$pool->getConnection(), __LINE__];

        self::assertSame([__FILE__ . ":$line"], $pool->stats()->holders[0]['borrowedAt']);
    }

    public function testPrometheusOutputUsesOpenTelemetrysNames(): void
    {
        $pool = $this->pool(['name' => "a\"b\\c\nd", 'maxSize' => 5, 'minSize' => 2]);
        $pool->init();
        $held = $pool->getConnection();

        $lines = explode("\n", PoolStats::toPrometheus($pool->stats()));

        $name = 'db_client_connection_pool_name="a\"b\\\\c\nd"';
        $expected = [
            "db_client_connection_count{{$name},db_client_connection_state=\"idle\"} 4",
            "db_client_connection_count{{$name},db_client_connection_state=\"used\"} 1",
            "db_client_connection_limit{{$name}} 5",
            "db_client_connection_idle_min{{$name}} 2",
            "db_client_connection_pending_requests{{$name}} 0",
            "db_client_connection_timeouts_total{{$name}} 0",
            "db_client_connection_wait_time_seconds_count{{$name}} 0",
        ];
        self::assertSame([], array_diff($expected, $lines));
    }

    public function testPromtoolAcceptsSeveralPoolsWithAwkwardNames(): void
    {
        self::skipUnless((bool) shell_exec('command -v promtool'), 'promtool is missing: install prometheus');
        $stats = array_map(function (string $name): PoolStats {
            $pool = $this->pool(['name' => $name]);
            $pool->dropConnection($pool->getConnection());

            return $pool->stats();
        }, ['', '', 'plain', "quote\" slash\\ newline\n} 1", "not UTF-8 \xff"]);

        self::assertPrints('', Process::run(['promtool', 'check', 'metrics'], PoolStats::toPrometheus(...$stats)));
    }

    public function testOnlyStatsCanBeExposed(): void
    {
        self::assertThrows(TypeError::class, static fn () => PoolStats::toPrometheus('orders'));
        self::assertThrows(TypeError::class, static fn () => PoolStats::toPrometheus(named: 'orders'));
    }

    public function testPhpinfoAddsUpLiveAndFreedPools(): void
    {
        $info = Process::code(<<<'PHP'
            foreach ([1, 2] as $_) {
                $pool = new ConnectionPool();
                $pool->setConnectionBuilder(fn () => new FakeConnection());
                $pool->getConnection()->release();
            }
            (new ReflectionExtension('windwalker_pool'))->info();
            PHP)->output;

        self::assertStringContainsString('Version => ' . phpversion('windwalker_pool'), $info);
        $totals = "Pools created => 2\nConnections created => 2\nConnections dropped => 1";
        self::assertStringContainsString($totals, $info);
    }
}
