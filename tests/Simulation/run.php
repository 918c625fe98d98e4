<?php

// run.php fibers|swoole|trace STACK FIRST_SEED LAST_SEED
// Prints a line for each seed that breaks a rule. `trace` prints a digest of all that happened in each.

declare(strict_types=1);

use WindwalkerPool\Tests\Simulation\FiberLoop;
use WindwalkerPool\Tests\Simulation\Simulation;
use WindwalkerPool\Tests\Simulation\SwooleLoop;
use WindwalkerPool\Tests\Support\Scratch;

require dirname(__DIR__) . '/autoload.php';

// A trace's arguments would keep leaked connections alive.
ini_set('zend.exception_ignore_args', '1');
ini_set('memory_limit', '2G');
// A logger that throws in a background task is reported there.
ini_set('error_log', '/dev/null');
// Collecting at a random moment would run destructors in any task.
gc_disable();
[, $mode, $stack, $first, $last] = $argv;
ini_set('windwalker_pool.host_dir', ($folder = new Scratch())->path);

foreach (array_chunk(range((int) $first, (int) $last), $mode === 'swoole' ? 25 : 1) as $seeds) {
    $loop = $mode === 'swoole' ? new SwooleLoop() : new FiberLoop($seeds[0], $mode === 'trace' ? 0.5 : 0.001);
    $simulations = [];
    foreach ($seeds as $seed) {
        $simulation = new Simulation($seed, $loop, $stack, hasOutages: $mode !== 'trace' && $seed % 4 === 0);
        // A waiter looks at the host's limit by the real clock, so that would not repeat.
        $mode === 'trace' && $simulation->pool->options->hostMaxSize = -1;
        $mayFork = $mode === 'fibers' && $seed % 10 === 1 && function_exists('pcntl_fork');
        $simulations[$seed] = $simulation->plantFaults($mayFork);
    }
    foreach (Simulation::run($simulations) as $seed => $violations) {
        if ($mode === 'trace') {
            $stats = (array) $simulations[$seed]->pool->stats()->jsonSerialize();
            echo md5(json_encode([$simulations[$seed]->server->trace, ['waitSeconds' => 0] + $stats])), "\n";
        } elseif ($violations) {
            echo "seed $seed: ", implode(', ', $violations), "\n";
        }
    }
    $loop = $simulation = $simulations = null;
    gc_collect_cycles();
}

if ($mode === 'trace') {
    ob_start();
    (new ReflectionExtension('windwalker_pool'))->info();
    preg_match('/fast path => (\d+)/', ob_get_clean(), $count);
    echo "$count[1] warm\n";
}
