<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use WindwalkerPool\Benches\Host\Run;

/** Contenders take turns at one load. */
final class Race
{
    private const LAPS = 7;

    public function __construct(private int $atOnce, private float $secondsALap = 0.25)
    {
    }

    /**
     * @param array<string, array{Site, list<array<string, mixed>>}> $contenders
     * @return array<string, float> Requests a second, in the median lap.
     */
    public function run(array $contenders): array
    {
        $rates = [];
        foreach (range(-1, self::LAPS) as $lap) {
            foreach ($contenders as $name => [$site, $requests]) {
                $count = 2 * $this->atOnce + (int) (($rates[$name][$lap - 1] ?? 0) * $this->secondsALap);
                // Otherwise a slow contender would never get to the last requests.
                $count = max($count, count($requests));
                [$rates[$name][$lap]] = $site->load($requests, $count, $this->atOnce);
            }
        }

        // The first two laps warm up, and find how long a lap must be.
        return array_map(static fn (array $laps): float => Run::percentile(array_slice($laps, 2), 50), $rates);
    }

    /**
     * @param array<string, float> $rates
     * @param list<string> $peers
     * @return list<string> The rate with reuse, and its ratio to each peer's.
     */
    public static function cells(array $rates, array $peers): array
    {
        $ratio = static fn (string $peer): string
            => isset($rates[$peer]) ? sprintf('%.2fx', $rates['reuse'] / $rates[$peer]) : '';

        return [number_format($rates['reuse'], $rates['reuse'] < 10 ? 1 : 0), ...array_map($ratio, $peers)];
    }
}
