<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Host;

use Generator;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

/** Workers that keep their pools. */
final class WorkerRows
{
    public function __construct(private Postgres $postgres)
    {
    }

    /** @return Generator<string, string> */
    public function rows(): Generator
    {
        $noSwoole = defined('SWOOLE_HOOK_PDO_PGSQL')
            ? null
            : 'Not run: set SWOOLE_EXTENSION to a swoole.so with coroutine pdo_pgsql';

        yield '4 Swoole workers, limit 16, all load on one' => $noSwoole ?? $this->againstFixedSplit([32, 0, 0, 0]);
        yield '4 Swoole workers, limit 16, even load' => $noSwoole ?? $this->againstFixedSplit([8, 8, 8, 8]);
        yield '16 Swoole workers on 4 places' => $noSwoole ?? $this->takingTurns(onSwoole: true);
        yield '16 blocking workers on 4 places' => $this->takingTurns(onSwoole: false);
    }

    /** @param list<int> $tasks */
    private function againstFixedSplit(array $tasks): string
    {
        $dsn = $this->postgres->address();
        $fixed = new Run($dsn, ['minSize' => 4, 'maxSize' => 4], $tasks, onSwoole: true);
        $shared = new Run($dsn, ['minSize' => 4, 'maxSize' => 16, 'hostMaxSize' => 16], $tasks, onSwoole: true);

        return sprintf(
            '%.0f queries/s, against %.0f with a fixed 4 each (%.2fx); %.2f%% of borrows connect',
            $shared->borrowsPerSecond(),
            $fixed->borrowsPerSecond(),
            $shared->borrowsPerSecond() / $fixed->borrowsPerSecond(),
            $shared->connectPercent(),
        );
    }

    private function takingTurns(bool $onSwoole): string
    {
        $run = new Run($this->postgres->address(), ['hostMaxSize' => 4], array_fill(0, 16, 1), $onSwoole);

        return sprintf(
            '%.0f queries/s, %d to %d queries a worker, %d time-outs; wait p99 %.0f ms, longest %.0f ms; '
                . '%.0f%% of borrows connect',
            $run->borrowsPerSecond(),
            min($run->borrows()),
            max($run->borrows()),
            $run->timeouts(),
            $run->waitMilliseconds(99),
            $run->waitMilliseconds(100),
            $run->connectPercent(),
        );
    }
}
