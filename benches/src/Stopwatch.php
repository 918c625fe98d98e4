<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches;

use Closure;

final class Stopwatch
{
    /**
     * @param int $laps How often each side is timed. The median lap counts.
     * @param int $lapNanoseconds About how long one lap lasts.
     */
    public function __construct(private int $laps, private int $lapNanoseconds)
    {
    }

    /** For a workload whose lap takes half a second. */
    public function inFewLaps(): self
    {
        return new self(min($this->laps, 11), $this->lapNanoseconds);
    }

    /**
     * Nanoseconds per round for each side. The sides take turns, so that noise falls on all alike.
     *
     * @param list<?Closure> $sides
     * @return list<?float>
     */
    public function race(array $sides, int $minimumRounds = 100): array
    {
        $runners = array_filter($sides);
        $rounds = [];
        foreach ($runners as $side => $run) {
            $estimate = min(self::time($run, $minimumRounds), self::time($run, $minimumRounds));
            $rounds[$side] = $minimumRounds * (int) ceil($this->lapNanoseconds / $estimate / $minimumRounds);
        }
        $laps = [];
        for ($lap = 0; $lap < $this->laps; $lap++) {
            foreach ($runners as $side => $run) {
                $laps[$side][] = self::time($run, $rounds[$side]);
            }
        }

        return array_map(
            static fn (int $side): ?float => isset($laps[$side]) ? self::percentile($laps[$side], 50) : null,
            array_keys($sides),
        );
    }

    /** @param list<int|float> $samples */
    public static function percentile(array $samples, int $percent): float
    {
        sort($samples);

        return $samples[intdiv(count($samples) * $percent, 100)];
    }

    private static function time(Closure $run, int $rounds): float
    {
        $start = hrtime(true);
        $run($rounds);

        return (hrtime(true) - $start) / $rounds;
    }
}
