<?php

// A live view of every pool on the host. Run it as the workers' user.
// Arguments: the seconds between frames (1), and how many frames to show (no end).

declare(strict_types=1);

use Windwalker\Pool\Host;
use Windwalker\Pool\PoolStats;

const ROW = "%-24.24s %7s %6s %5s %5s %7s %9s  %s\n";

[$interval, $frames] = [(float) ($argv[1] ?? 1), (int) ($argv[2] ?? PHP_INT_MAX)];
/** @return array<string, PoolStats> */
$read = static fn (): array => array_column(Host::stats(), null, 'name');

for ([$before, $then] = [$read(), hrtime(true)]; $frames-- > 0; [$before, $then] = [$pools, $now]) {
    usleep((int) max(0, $interval * 1e6));
    [$pools, $now] = [$read(), hrtime(true)];

    echo stream_isatty(STDOUT) ? "\e[H\e[2J" : '';
    printf(ROW, 'POOL', 'WORKERS', 'IN USE', 'IDLE', 'LIMIT', 'WAITING', 'BORROWS/S', 'BREAKER');
    foreach ($pools as $name => $pool) {
        $borrows = max(0, $pool->borrows - ($before[$name]->borrows ?? 0));
        printf(
            ROW,
            // A name must not steer the terminal.
            addcslashes($pool->name, "\0..\37\177..\377"),
            $pool->workers,
            $pool->borrowed,
            $pool->idle,
            $pool->maxSize,
            $pool->waiting,
            round($borrows / ($now - $then) * 1e9),
            $pool->breakerOpen ? 'open' : 'closed',
        );
    }
    echo $pools ? '' : "No pool with hostWide or hostMaxSize has run as this user.\n";
}
