<?php

// Forks workers that run a query of 10 ms over and over. Each leaves a report in the folder.
// Arguments: an empty folder, and Run's plan as JSON.

declare(strict_types=1);

use Swoole\Coroutine;
use Swoole\Coroutine\WaitGroup;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\SwooleStack;

[$folder, $plan] = [$argv[1], json_decode($argv[2])];
ini_set('windwalker_pool.host_dir', "$folder/state");

$now = static fn (): float => hrtime(true) / 1e9;
$start = $now() + 0.5;
$end = $start + $plan->seconds;
$sleepUntil = static fn (float $time) => usleep((int) max(0, ($time - $now()) * 1e6));

$work = static function (int $tasks) use ($plan, $folder, $now, $start, $end, $sleepUntil): void {
    $options = (array) $plan->options + ['name' => 'main', 'wait_timeout' => 5];
    $stack = $plan->onSwoole ? new SwooleStack() : new PhpStack();
    $pool = PdoConnection::pool(static fn (): PDO => new PDO($plan->dsn), $options, $stack);
    $pool->init();
    $sleepUntil($start);
    [$waits, $before] = [[], $pool->stats()->created];

    $task = static function () use ($pool, $now, $end, &$waits): void {
        while (($asked = $now()) < $end) {
            try {
                $pool->withConnection(static function (PdoConnection $db) use ($now, $asked, $end, &$waits): void {
                    // A wait that the end cuts short is no borrow within the time.
                    if ($now() < $end) {
                        $waits[] = $now() - $asked;
                        $db->get()->exec('SELECT pg_sleep(0.01)');
                    }
                });
            } catch (WaitTimeoutException) {
                // The pool counts it.
            }
        }
    };
    if ($plan->onSwoole) {
        $group = new WaitGroup($tasks);
        for ($started = 0; $started < $tasks; $started++) {
            Coroutine::create(static function () use ($task, $group): void {
                $task();
                $group->done();
            });
        }
        $sleepUntil($end);
        $created = $pool->stats()->created;
        $group->wait();
    } else {
        $task();
    }

    $stats = $pool->stats();
    $report = ['waits' => $waits, 'created' => ($created ?? $stats->created) - $before, 'timeouts' => $stats->timeouts];
    file_put_contents("$folder/" . getmypid() . '.json', json_encode($report));
    $pool->shutdown();
};

$plan->onSwoole && Coroutine::set(['hook_flags' => SWOOLE_HOOK_PDO_PGSQL | SWOOLE_HOOK_SLEEP]);
foreach ($plan->tasks as $tasks) {
    if (pcntl_fork() === 0) {
        $plan->onSwoole ? Coroutine\run($work, $tasks) : $work($tasks);
        exit;
    }
}
array_map(static fn (): int => pcntl_wait($status), $plan->tasks);
