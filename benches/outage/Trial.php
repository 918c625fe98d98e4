<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Outage;

use Closure;
use RuntimeException;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

/** One outage under load. The load has a process of its own, because stopping a server blocks this one. */
final class Trial
{
    /** @var list<array{outcome: string, began: float, borrowed: float, ended: float}> */
    private array $answers;
    /** @var list<float> When each refused connect began. */
    private array $refusals;
    private ?int $createFailures;
    private float $mended;

    public function __construct(
        private Postgres $server,
        private string $pool,
        private int $requests,
        private int $perSecond,
        private float $waitTimeout,
    ) {
    }

    /** The same clock in every process. */
    public static function now(): float
    {
        return hrtime(true) / 1e9;
    }

    public function run(Closure $break, int $seconds, Closure $mend): void
    {
        $settings = [$this->pool, $this->server->address(), $this->requests, $this->perSecond, $this->waitTimeout];
        $load = proc_open([PHP_BINARY, __DIR__ . '/load.php', ...$settings], [1 => ['pipe', 'w']], $pipes);
        $greeting = fgets($pipes[1]);
        usleep(500_000);
        $break();
        sleep($seconds);
        $mend();
        $this->mended = self::now();
        $output = stream_get_contents($pipes[1]);
        if (proc_close($load) !== 0 || $greeting !== "ready\n") {
            throw new RuntimeException("The load failed:\n$greeting$output");
        }
        [$this->answers, $this->refusals, $this->createFailures] = json_decode($output, true, 9, JSON_THROW_ON_ERROR);
        if (count($this->answers) !== $this->requests) {
            throw new RuntimeException("Some requests to the $this->pool pool were never answered");
        }
    }

    /** @param 'served'|'refused'|'broken' $outcome */
    public function count(string $outcome): int
    {
        return count(array_keys(array_column($this->answers, 'outcome'), $outcome));
    }

    /** @param float $after Seconds from the first. */
    public function refusedConnects(float $after = 0): int
    {
        $from = min([INF, ...$this->refusals]) + $after;

        return count(array_filter($this->refusals, static fn (float $time): bool => $time >= $from));
    }

    public function createFailures(): ?int
    {
        return $this->createFailures;
    }

    /** From the server's first answer to the pool's. The server is polled, so the pool can seem to be first. */
    public function recovery(): ?float
    {
        $isLate = fn (array $it): bool => $it['outcome'] === 'served' && $it['ended'] > $this->mended - 1;
        $times = array_column(array_filter($this->answers, $isLate), 'ended');

        return $times ? max(0.0, min($times) - $this->mended) : null;
    }

    public function longestBorrow(): float
    {
        return max($this->spans('began', 'borrowed'));
    }

    public function lateBorrows(float $margin): int
    {
        $seconds = $this->waitTimeout + $margin;

        return count(array_filter($this->spans('began', 'borrowed'), static fn (float $it): bool => $it > $seconds));
    }

    public function queriesOver(float $seconds): int
    {
        return count(array_filter($this->spans('borrowed', 'ended'), static fn (float $it): bool => $it > $seconds));
    }

    /** @return list<float> */
    private function spans(string $from, string $to): array
    {
        return array_map(static fn (array $answer): float => $answer[$to] - $answer[$from], $this->answers);
    }
}
