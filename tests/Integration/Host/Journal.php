<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Host;

/**
 * Counts open connections without asking the pool. Appends to one file have an order, so the file
 * says how many were open at once.
 */
final class Journal
{
    public function __construct(public readonly string $file)
    {
    }

    public function opened(): void
    {
        $this->write('+', getmypid());
    }

    public function closing(): void
    {
        $this->write('-', getmypid());
    }

    /** Ids are reused, so a forked worker says that it is not the one that was written off. */
    public function born(): void
    {
        $this->write('*', getmypid());
    }

    /** For just before a process is killed. Nothing that it has or still writes counts. */
    public function writeOff(int $process): void
    {
        $this->write('x', $process);
    }

    /** @return array{opened: int, peak: int} */
    public function replay(): array
    {
        [$open, $gone, $opened, $peak] = [[], [], 0, 0];
        foreach (file($this->file) as $line) {
            [$event, $process] = [$line[0], (int) substr($line, 1)];
            if ($event === '*') {
                unset($gone[$process]);
            } elseif ($event === 'x') {
                $gone[$process] = true;
                unset($open[$process]);
            } elseif (!isset($gone[$process])) {
                $open[$process] = ($open[$process] ?? 0) + ($event === '+' ? 1 : -1);
                $opened += (int) ($event === '+');
                $peak = max($peak, array_sum($open));
            }
        }

        return compact('opened', 'peak');
    }

    private function write(string $event, int $process): void
    {
        file_put_contents($this->file, "$event$process\n", FILE_APPEND);
    }
}
