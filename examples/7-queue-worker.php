<?php

// A queue worker: withConnection() for each job, maintain() between jobs, and metrics at the end.

declare(strict_types=1);

use WindwalkerPool\Examples\PdoConnection;
use WindwalkerPool\Examples\Shop;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Enum\Heartbeat;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\PoolStats;
use Windwalker\Pool\Stack\PhpStack;

require __DIR__ . '/bootstrap.php';

$options = new PoolOptions(maxSize: 2, heartbeat: Heartbeat::INTERVALS, name: 'orders');
$pool = new ConnectionPool($options, new PhpStack());
$pool->setConnectionBuilder(Shop::connection(...));

foreach ([['apples', 5], ['pears', 4], ['pears', 1]] as [$item, $wanted]) {
    try {
        $left = $pool->withConnection(static function (PdoConnection $connection) use ($item, $wanted): int {
            $update = $connection->pdo()->prepare('UPDATE stock SET amount = amount - ? WHERE item = ?');
            $update->execute([$wanted, $item]);

            return Shop::amountOf($item, $connection);
        });
        Shop::report("Order for $wanted $item: $left left.", $pool);
    } catch (PDOException) {
        Shop::report("Order for $wanted $item failed, and its connection is dropped.", $pool);
    }
    // With no timer, this is what pings idle connections and refills the pool.
    $pool->maintain();
}

$metrics = explode("\n", PoolStats::toPrometheus($pool->stats()));
echo implode("\n", preg_grep('/^[^#]*(_count{|dropped.* 1$)/', $metrics)), "\n";
