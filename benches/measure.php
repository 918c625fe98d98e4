<?php

// One measuring process, started by run.php. Prints JSON.
//
//   measure.php time LAPS [DSN]   every timed row
//   measure.php memory NAMESPACE  resident bytes per idle connection
//   measure.php spin WORKLOAD N   N rounds of one workload, for a profiler

declare(strict_types=1);

namespace WindwalkerPool\Benches;

use WindwalkerPool\Tests\Support\Scratch;

require dirname(__DIR__) . '/tests/autoload.php';

ini_set('memory_limit', '1G');
$hostFolder = new Scratch();
ini_set('windwalker_pool.host_dir', $hostFolder->path);
$contenders = new Contenders();

$resident = static fn (): int => 1024 * (int) shell_exec('ps -o rss= -p ' . getmypid());

if ($argv[1] === 'time') {
    echo json_encode((new Suite(new Stopwatch((int) $argv[2], 2_000_000), $argv[3] ?? ''))->measure());
} elseif ($argv[1] === 'memory') {
    ($argv[2] . 'workload')('php');
    $before = $resident();
    $pool = ($argv[2] . 'workload')('large');
    echo json_encode(($resident() - $before) / 100_000);
} else {
    $spin = static fn () => (Contenders::NATIVE . 'workload')($argv[2])((int) $argv[3]);
    $crowds = ['contended', 'impatient', 'narrow', 'callbacks', 'narrow callbacks', 'working'];
    in_array($argv[2], $crowds, true) ? Suite::inCoroutine($spin) : $spin();
}
