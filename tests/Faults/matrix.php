<?php

// Makes one kind of fault happen at each point where the pool calls userland, a child process for
// each. Prints a line for each child that did not end as it should.

declare(strict_types=1);

use WindwalkerPool\Tests\Simulation\Client;
use WindwalkerPool\Tests\Simulation\Fault;
use WindwalkerPool\Tests\Simulation\FiberLoop;
use WindwalkerPool\Tests\Simulation\Setup;
use WindwalkerPool\Tests\Simulation\Simulation;

require dirname(__DIR__) . '/autoload.php';

$fault = $argv[1];
$expectedStatus = ['exit' => 7, 'fatal error' => 255, 'memory limit' => 255][$fault] ?? 0;
ini_set('display_errors', $expectedStatus === 255 ? '0' : '1');
ini_set('zend.exception_ignore_args', '1');
ini_set('error_log', '/dev/null');

$strike = static fn (Simulation $simulation) => match ($fault) {
    'return' => null,
    'throw' => throw new Fault($simulation->loop->currentTask()),
    'suspend' => $simulation->pauseAtPoint(),
    're-enter' => $simulation->reenter(),
    'free the pool' => [$simulation->pool = null, gc_collect_cycles()],
    'exit' => exit(7),
    'fatal error' => eval('class Twice {} class Twice {}'),
    'memory limit' => [ini_set('memory_limit', '32M'), str_repeat('x', 64 << 20)],
};

// Strikes on the $nth visit to the point, in the first seeds that get that far.
$child = static function (string $point, int $nth) use ($strike): never {
    $strikes = 0;
    // Whatever ends the script, code that runs after it may still use the pool.
    register_shutdown_function(static function () use (&$simulation): void {
        $simulation->atPoint = null;
        array_map((new Client($simulation))->act(...), ['stats', 'maintain', 'close']);
        // PHP does not free the cycles that are left at its end, and valgrind would call them leaks.
        $simulation = null;
        gc_collect_cycles();
    });
    for ($seed = 1; $strikes < 4 && $seed < 2000; $seed++) {
        $simulation = new Simulation($seed, new FiberLoop($seed), Setup::STACKS[$seed % 4], $seed % 5 === 0);
        $visits = 0;
        $simulation->atPoint = static function ($at) use ($simulation, $point, $nth, $strike, &$visits, &$strikes) {
            if ($at === $point && ++$visits === $nth) {
                $strikes++;
                $strike($simulation);
            }
        };
        foreach (Simulation::run([$simulation])[0] as $violation) {
            echo "$point, seed $seed: $violation\n";
        }
    }
    exit($strikes > 0 ? 0 : 3);
};

foreach (Simulation::POINTS as $point) {
    foreach (str_contains($point, 'override') ? range(1, min(40, (int) getenv('SEEDS') ?: 40)) : [1, 2, 3] as $nth) {
        pcntl_fork() === 0 && $child($point, $nth);
        pcntl_wait($status);
        $end = pcntl_wifsignaled($status) ? 'signal ' . pcntl_wtermsig($status) : pcntl_wexitstatus($status);
        echo $end === $expectedStatus ? '' : "$point, visit $nth: ended with $end\n";
    }
}
