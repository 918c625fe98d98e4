<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Host;

use RuntimeException;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;

/** What the workers of load.php did. */
final class Run
{
    private const SECONDS = 3;

    /** @var list<array{waits: list<float>, created: int, timeouts: int}> One for each worker. */
    private array $workers;

    /**
     * @param array<string, int> $options Of each worker's pool.
     * @param list<int> $tasks How many tasks borrow without a pause, in each worker.
     */
    public function __construct(string $dsn, array $options, array $tasks, bool $onSwoole)
    {
        $folder = new Scratch();
        $plan = compact('dsn', 'options', 'tasks', 'onSwoole') + ['seconds' => self::SECONDS];
        $process = Process::php(__DIR__ . '/load.php', [$folder->path, json_encode($plan)]);
        $reports = array_map(file_get_contents(...), glob("$folder->path/*.json"));
        if ($process->output !== '' || count($reports) !== count($tasks)) {
            throw new RuntimeException("A worker failed:\n$process->output");
        }
        $this->workers = array_map(static fn (string $report): array => json_decode($report, true), $reports);
    }

    /** @param non-empty-list<float> $values */
    public static function percentile(array $values, float $percent): float
    {
        sort($values);

        return $values[(int) ceil(count($values) * $percent / 100) - 1];
    }

    /** @return list<int> By worker. */
    public function borrows(): array
    {
        return array_map(count(...), array_column($this->workers, 'waits'));
    }

    public function borrowsPerSecond(): float
    {
        return array_sum($this->borrows()) / self::SECONDS;
    }

    /** Every connect after the start, per 100 borrows. */
    public function connectPercent(): float
    {
        return 100 * array_sum(array_column($this->workers, 'created')) / array_sum($this->borrows());
    }

    public function timeouts(): int
    {
        return array_sum(array_column($this->workers, 'timeouts'));
    }

    public function waitMilliseconds(float $percent): float
    {
        return 1000 * self::percentile(array_merge(...array_column($this->workers, 'waits')), $percent);
    }
}
