<?php

// Five Fibers share two connections on the Revolt event loop, and are served in order.

declare(strict_types=1);

use Revolt\EventLoop;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Stack\FiberStack;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

$pool = PdoConnection::pool(Shop::open(...), ['max_size' => 2], new FiberStack());

foreach (range(1, 5) as $task) {
    EventLoop::queue(static function () use ($pool, $task): void {
        $pool->withConnection(static function (PdoConnection $connection) use ($pool, $task): void {
            Shop::report("Task $task has connection {$connection->getId()}.", $pool);
            // Stands for a query that suspends.
            $suspension = EventLoop::getSuspension();
            EventLoop::delay(0.05, static function () use ($suspension): void {
                $suspension->resume();
            });
            $suspension->suspend();
        });
    });
}
EventLoop::run();

Shop::report("{$pool->stats()->waits} tasks had to wait.", $pool);
