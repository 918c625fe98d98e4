<?php

// run-on-sqlite.php keeping|transactions fibers|swoole FIRST_SEED LAST_SEED
// Prints a line for each seed that breaks a rule.

declare(strict_types=1);

use WindwalkerPool\Tests\Simulation\FiberLoop;
use WindwalkerPool\Tests\Simulation\KeepingSimulation;
use WindwalkerPool\Tests\Simulation\SwooleLoop;
use WindwalkerPool\Tests\Simulation\TransactionSimulation;
use WindwalkerPool\Tests\Support\Scratch;

require dirname(__DIR__) . '/autoload.php';

// A trace's arguments would keep handles alive.
ini_set('zend.exception_ignore_args', '1');
[, $kind, $mode, $first, $last] = $argv;
$folder = new Scratch();

foreach (array_chunk(range((int) $first, (int) $last), $mode === 'swoole' ? 25 : 1) as $seeds) {
    $loop = $mode === 'swoole' ? new SwooleLoop() : new FiberLoop($seeds[0]);
    $simulations = [];
    foreach ($seeds as $seed) {
        $simulations[$seed] = $kind === 'keeping'
            ? new KeepingSimulation($seed, $loop, $folder, hoards: $seed % 100 === 7)
            : new TransactionSimulation($seed, $loop, $folder);
    }
    foreach (['start', 'finish'] as $step) {
        $loop->run(static fn () => array_map(static fn ($one) => $one->$step(), $simulations), static fn () => null);
    }
    foreach (array_filter(array_map(static fn ($one) => $one->server->violations, $simulations)) as $seed => $found) {
        echo "seed $seed: ", implode(', ', array_unique($found)), "\n";
    }
}
