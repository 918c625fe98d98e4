<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches;

/** Turns measurements into a Markdown table and an SVG chart. */
final class Report
{
    /**
     * @param array<string, list<?float>> $plain Rows with the JIT off.
     * @param array<string, list<?float>> $jit The same rows with it on.
     * @param list<?float> $bytes Memory per idle connection.
     */
    public function __construct(private array $plain, private array $jit, private array $bytes)
    {
    }

    public function table(): string
    {
        $rows = [['Work', 'This', 'Peer', 'Ratio', 'This, JIT', 'Peer, JIT', 'Ratio, JIT']];
        foreach ($this->plain as $name => $pair) {
            $rows[] = [$name, ...self::cells($pair, 'ns'), ...self::cells($this->jit[$name], 'ns')];
        }
        $rows[] = ['Memory per idle connection', ...self::cells($this->bytes, 'B'), '', '', ''];

        $widths = array_map(static fn (string ...$column): int => max(array_map(strlen(...), $column)), ...$rows);
        $rule = array_map(static fn (int $width): string => str_repeat('-', $width - 1) . ':', $widths);
        array_splice($rows, 1, 0, [[str_repeat('-', $widths[0]), ...array_slice($rule, 1)]]);
        $widths[0] *= -1;
        $format = implode('', array_map(static fn (int $width): string => "| %{$width}s ", $widths)) . "|\n";

        return implode('', array_map(static fn (array $row): string => vsprintf($format, $row), $rows));
    }

    /** One bar for each row that is timed against the original, with the JIT off. */
    public function chart(): string
    {
        $ratios = [];
        foreach ($this->plain as $name => [$ours, $peer]) {
            if ($peer !== null && !preg_match('/^(Against|Their|100,000)|against (none|local|PDOPool|that)/', $name)) {
                $ratios[$name] = $peer / $ours;
            }
        }

        return Chart::bars('Times as fast as windwalker/pool', $ratios);
    }

    /**
     * @param list<?float> $pair
     * @return list<string>
     */
    private static function cells(array $pair, string $unit): array
    {
        [$ours, $peer] = $pair;
        $amount = static fn (float $amount): string => number_format($amount) . " $unit";

        return [$amount($ours), ...($peer === null ? ['-', '-'] : [$amount($peer), sprintf('%.2fx', $peer / $ours)])];
    }
}
