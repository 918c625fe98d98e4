<?php

// One request: reports what it sees, and ends as the query says, with connections borrowed.

declare(strict_types=1);

use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\ScratchConnection;

$isPreloaded = class_exists(HookedPool::class, false);
require dirname(__DIR__, 2) . '/autoload.php';

$number = (int) $_GET['number'];
$options = ['maxSize' => 4, 'heartbeat' => 'lazy', 'borrowTraceDepth' => 3];
$pool = new ($number % 2 ? HookedPool::class : ConnectionPool::class)($options, new PhpStack());
$pool->setConnectionBuilder(static fn () => $number % 3 ? new FakeConnection() : new ScratchConnection());
$held = $pool->getConnection();

echo json_encode([
    'worker' => getmypid(),
    'id' => $held->getId(),
    'state' => $held->getState()->name,
    'borrows' => $pool->stats()->borrows,
    'cached' => opcache_is_script_cached(__FILE__),
    'preloaded' => $isPreloaded,
]);
// A memory error would discard whatever is still buffered.
ob_get_level() && ob_end_flush();

$end = static fn () => match ($number % 7) {
    0 => exit(),
    1 => eval('class Twice {} class Twice {}'),
    2 => str_repeat('x', 1 << 30),
    3 => throw new RuntimeException(),
    default => new FakeConnection(),
};
$number % 5 === 0 && $pool->setConnectionBuilder($end);
$pool->withConnection($end);
