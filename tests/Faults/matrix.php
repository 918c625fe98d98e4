<?php

// Makes one kind of fault happen at each point where the pool calls userland, in child processes.
// Prints a line for each rule that breaks, and for each child that did not end as it should.

declare(strict_types=1);

use WindwalkerPool\Tests\Simulation\Client;
use WindwalkerPool\Tests\Simulation\Fault;
use WindwalkerPool\Tests\Simulation\FiberLoop;
use WindwalkerPool\Tests\Simulation\Setup;
use WindwalkerPool\Tests\Simulation\Simulation;

require dirname(__DIR__) . '/autoload.php';

[, $fault, $hostFolder] = $argv;
ini_set('windwalker_pool.host_dir', $hostFolder);
// valgrind has time for only the first visits to each point, in one seed each.
$isSample = (bool) getenv('RUNNER');
$expectedStatus = ['exit' => 7, 'fatal error' => 255, 'memory limit' => 255][$fault] ?? 0;
ini_set('display_errors', $expectedStatus === 255 ? '0' : '1');
ini_set('zend.exception_ignore_args', '1');
ini_set('error_log', '/dev/null');
// PHP 8.5 itself raises a deprecation when a destructor exits while an exception is under way.
$fault === 'exit' && error_reporting(E_ALL & ~E_DEPRECATED);

$strike = static fn (Simulation $simulation) => match ($fault) {
    'throw' => throw new Fault($simulation->loop->currentTask()),
    'suspend' => $simulation->pauseAt('any'),
    're-enter' => $simulation->reenter(),
    'free the pool' => [$simulation->pool = null, gc_collect_cycles()],
    'exit' => exit(7),
    'fatal error' => eval('class Twice {} class Twice {}'),
    'memory limit' => [ini_set('memory_limit', '32M'), str_repeat('x', 64 << 20)],
};

$simulate = static function (int $seed, Closure $atPoint) use (&$simulation): void {
    $simulation = new Simulation($seed, new FiberLoop($seed), Setup::STACKS[$seed % 4], $seed % 5 === 0);
    $simulation->atPoint = $atPoint;
    foreach (Simulation::run([$simulation])[0] as $violation) {
        echo "seed $seed: $violation\n";
    }
};

// Runs without faults show which seeds reach which points how often, and with which outage options on.
$visits = $isOn = [];
foreach (range(1, $isSample ? 24 : 60) as $seed) {
    $simulate($seed, static function (string $point) use ($seed, &$simulation, &$visits, &$isOn): void {
        $visits[$point][$seed] = ($visits[$point][$seed] ?? 0) + 1;
        $set = $simulation->pool->options;
        $isOn[$seed] ??= [(bool) $set->onConnect, $set->driverTimeout > 0, $set->breakerThreshold, $set->autoConnect];
    });
}

// Strikes on the $nth visit to the point, in up to four seeds. Each visit prefers another outage option.
$strikeAt = static function (string $point, int $nth) use ($strike, $simulate, $visits, $isOn, &$simulation): void {
    $seeds = array_keys(array_filter($visits[$point] ?? [], static fn (int $count) => $count >= $nth));
    $isPreferred = static fn (int $seed) => (bool) $isOn[$seed][$nth % 4];
    $preferred = array_slice(array_filter($seeds, $isPreferred), 0, 2);
    $strikes = 0;
    foreach (array_unique([...$preferred, ...$seeds]) as $seed) {
        $left = $nth;
        $isDue = $strikes < (getenv('RUNNER') ? 1 : 4);
        $isDue && $simulate($seed, static function ($at) use ($point, $strike, &$simulation, &$left, &$strikes) {
            if ($at === $point && --$left === 0) {
                $strikes++;
                $strike($simulation);
            }
        });
    }
    echo $strikes > 0 ? '' : "$point, visit $nth: never reached\n";
};

// Whatever ends the script, code that runs after it may still use the pool.
register_shutdown_function(static function () use (&$simulation): void {
    $simulation->atPoint = null;
    array_map((new Client($simulation))->act(...), ['stats', 'maintain', 'close']);
    // PHP does not free the cycles that are left at its end, and valgrind would call them leaks.
    $simulation = null;
    gc_collect_cycles();
});

// The two fatal errors leave PHP by the same jump, so they share the many visits to overrides.
$last = $isSample ? 6 : 40;
$inOverrides = $expectedStatus === 255 ? range($fault === 'fatal error' ? 1 : 2, $last, 2) : range(1, $last);

foreach (Simulation::POINTS as $point) {
    $nths = str_contains($point, 'override') ? $inOverrides : range(1, $isSample ? 2 : 4);
    // A fault that ends the process needs one for each strike.
    foreach ($expectedStatus === 0 ? [$nths] : array_chunk($nths, 1) as $batch) {
        if (pcntl_fork() === 0) {
            array_map(static fn (int $nth) => $strikeAt($point, $nth), $batch);
            exit(0);
        }
        pcntl_wait($status);
        $end = pcntl_wifsignaled($status) ? 'signal ' . pcntl_wtermsig($status) : pcntl_wexitstatus($status);
        echo $end === $expectedStatus ? '' : "$point, visits " . implode(' ', $batch) . ": ended with $end\n";
    }
}
