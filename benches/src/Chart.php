<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches;

final class Chart
{
    /** @param array<string, float> $ratios */
    public static function bars(string $title, array $ratios): string
    {
        $title = htmlspecialchars($title);
        [$left, $scale, $y, $shapes] = [280, 360 / max([1, ...$ratios]), 44, ''];
        foreach ($ratios as $name => $ratio) {
            $width = round($ratio * $scale);
            $label = htmlspecialchars($name);
            $shapes .= sprintf('<text x="%d" y="%d" text-anchor="end">%s</text>', $left - 8, $y + 13, $label)
                . "<rect x=\"$left\" y=\"$y\" width=\"$width\" height=\"18\" fill=\"#2f6fb3\"/>"
                . sprintf('<text x="%d" y="%d">%.1fx</text>', $left + $width + 6, $y + 13, $ratio) . "\n";
            $y += 26;
        }
        [$par, $height] = [$left + round($scale), $y + 8];

        return <<<SVG
            <svg xmlns="http://www.w3.org/2000/svg" width="700" height="$height" font-family="sans-serif"
              font-size="13" fill="#222">
            <rect width="100%" height="100%" fill="#fff"/>
            <text x="12" y="24" font-weight="bold">$title (dashed line: the same speed)</text>
            $shapes<line x1="$par" y1="38" x2="$par" y2="$y" stroke="#c44" stroke-dasharray="3"/>
            </svg>

            SVG;
    }
}
