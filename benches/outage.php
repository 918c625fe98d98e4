<?php

// Restarts, stops and freezes a real PostgreSQL under load, and prints how each pool's callers fare.

declare(strict_types=1);

namespace WindwalkerPool\Benches;

use WindwalkerPool\Benches\Outage\Trial;
use WindwalkerPool\Tests\Integration\Servers\Postgres;

require dirname(__DIR__) . '/tests/autoload.php';
require __DIR__ . '/outage/Trial.php';

$lack = match (true) {
    !Postgres::program() || !extension_loaded('pdo_pgsql') => 'PostgreSQL is missing: install it and pdo_pgsql',
    !extension_loaded('swoole') => 'Swoole is missing: set SWOOLE_EXTENSION to a swoole.so',
    !defined('SWOOLE_HOOK_PDO_PGSQL') => 'This Swoole lacks coroutine PDO: build it with --enable-swoole-pgsql',
    default => null,
};
if ($lack !== null) {
    echo "$lack. Nothing was measured.\n";
    exit;
}

$server = new Postgres();
$noOriginal = Contenders::whyNoOriginal();
$rows = [];
foreach ($noOriginal === null ? ['native', 'original'] : ['native'] as $pool) {
    $restart = new Trial($server, $pool, requests: 1000, perSecond: 500, waitTimeout: 5);
    $restart->run($server->stop(...), 0, $server->start(...));
    $stop = new Trial($server, $pool, requests: 1600, perSecond: 200, waitTimeout: 5);
    $stop->run($server->stop(...), 5, $server->start(...));
    $freeze = new Trial($server, $pool, requests: 1100, perSecond: 200, waitTimeout: $pool === 'native' ? 0.2 : 1);
    $freeze->run($server->freeze(...), 4, $server->thaw(...));

    $cells = [
        'A restart under 1,000 requests: failed before their query' => $restart->count('refused'),
        'The same: failed in their query' => $restart->count('broken'),
        'A 5-second stop: refused connects' => $stop->refusedConnects(),
        'The same: those after the first burst (50 ms)' => $stop->refusedConnects(after: 0.05),
        'The same: counted in `createFailures`' => $stop->createFailures() ?? 'no counter',
        "The same: from the server's return to the first answer" => $stop->recovery(),
        'A 4-second freeze, `waitTimeout` 0.2: longest borrow' => $freeze->longestBorrow(),
        'The same: borrows 50 ms or more past the time-out' => $freeze->lateBorrows(0.05),
        'The same: callers held in their own query' => $freeze->queriesOver(1),
    ];
    foreach ($cells as $event => $cell) {
        $rows[$event][] = match (true) {
            is_float($cell) => number_format($cell * 1000) . ' ms',
            is_int($cell) => number_format($cell),
            default => $cell ?? 'never',
        };
    }
}

printf("PHP %s, Swoole %s with coroutine PDO, 10 connections.\n\n", PHP_VERSION, phpversion('swoole'));
$format = "| %-58s | %10s | %15s |\n";
printf($format, 'Event', 'This', 'windwalker/pool');
printf($format, str_repeat('-', 58), str_repeat('-', 9) . ':', str_repeat('-', 14) . ':');
foreach ($rows as $event => $cells) {
    printf($format, $event, $cells[0], $cells[1] ?? '-');
}
echo $noOriginal === null
    ? "\nThe original's waitTimeout is in whole seconds, so it has 1 in the freeze.\n"
    : "\nThe original is missing: $noOriginal.\n";
