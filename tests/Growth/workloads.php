<?php

// Runs one workload at one size, and prints the most bytes that the process had resident.

declare(strict_types=1);

use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Growth\NestingScheduler;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\ScratchConnection;

require dirname(__DIR__) . '/autoload.php';

ini_set('memory_limit', '-1');
[, $workload, $size] = $argv;
$size = (int) $size;

$pool = static function (array $options, object $stack): ConnectionPool {
    $pool = new ConnectionPool($options, $stack);
    $pool->setConnectionBuilder(static fn () => new FakeConnection());

    return $pool;
};

$borrows = static function () use ($pool, $size): void {
    $pool = $pool(['maxUses' => 1000, 'borrowTraceDepth' => 2], new PhpStack());
    for ($round = 0; $round < $size; $round++) {
        $pool->getConnection()->release();
    }
};

$pools = static function () use ($pool, $size): void {
    for ($round = 0; $round < $size; $round++) {
        $each = $pool([], new PhpStack());
        $round % 3 === 0 && $each->setConnectionBuilder(static fn () => new ScratchConnection());
        $each->getConnection()->release();
        if ($round % 3 === 1) {
            $each->withConnection(static fn ($connection) => $connection->before['ping'] = static fn () => $each);
        }
    }
};

$connections = static function (object $stack) use ($pool, $size): void {
    // How often the cycle collector runs depends on PHP's own thresholds.
    gc_disable();
    $pool = $pool(['maxSize' => $size, 'heartbeat' => 'intervals'], $stack);
    $pool->init();
    $all = array_map(static fn () => $pool->getConnection(), range(1, $size));
    $pool->stats();
    foreach ($all as $index => $connection) {
        $connection->backdate($index % 2 * 1000)->release();
    }
    $pool->maintain();
    $pool->retireAll();
};

// Every waiter joins the queue, half of them are served, and the rest are cancelled.
$waiters = static function () use ($pool, $size): void {
    gc_disable();
    $scheduler = new NestingScheduler();
    $pool = $pool(['waitTimeout' => 3600], new FiberStack($scheduler));
    $held = $pool->getConnection();
    $joined = 0;
    $borrow = static function () use ($pool): void {
        try {
            $GLOBALS['served'][] = $pool->getConnection();
        } catch (WaitTimeoutException) {
        }
    };
    $scheduler->whileSuspended = static function () use (&$joined, $borrow, $size): void {
        ++$joined % 20 === 0 || $joined === $size ? Fiber::suspend() : $borrow();
    };
    for ($fibers = []; $joined < $size;) {
        ($fibers[] = new Fiber($borrow))->start();
    }
    $pool->stats()->waiting === $size || exit(1);
    $pool->options->maxSize = intdiv($size, 2) + 1;
    $pool->maintain();
    array_map(static fn (Fiber $fiber) => $fiber->resume(), $fibers);
    count($GLOBALS['served'] ?? []) === intdiv($size, 2) || exit(1);
};

$onHost = static function (array $options) use ($pool): ConnectionPool {
    static $folder;
    ini_set('windwalker_pool.host_dir', ($folder ??= new Scratch())->path);

    return $pool($options + ['name' => 'main', 'hostWide' => true], new PhpStack());
};

$orphans = static function () use ($onHost, $size): void {
    gc_disable();
    $pool = $onHost(['maxSize' => $size]);
    $all = array_map(static fn () => $pool->getConnection(), range(1, $size));
    array_map(static fn ($connection) => $connection->leakWarning = false, $all);
    $pool = null;
    $all = null;
};

// A name has room for 4,096 pools. Each checks its file once a second.
$namesakes = static function () use ($onHost, $size): void {
    $all = array_map(static fn () => $onHost([]), range(0, intdiv($size, 50)));
    usleep(1_100_000);
    array_map(static fn ($pool) => $pool->getConnection()->release(), $all);
};

match ($workload) {
    'borrows' => $borrows(),
    'pools' => $pools(),
    'connections' => $connections(new PhpStack()),
    'connections in a custom stack' => $connections(new PhpStack(new SplStack())),
    'waiters' => $waiters(),
    'orphans' => $orphans(),
    'namesakes' => $namesakes(),
};

preg_match('/VmHWM:\s+(\d+)/', file_get_contents('/proc/self/status'), $peak);
echo $peak[1] * 1024;
