<?php

// Connections are checked when they are borrowed, and replaced when they are worn out or old.

declare(strict_types=1);

use WindwalkerPool\Examples\PdoConnection;
use WindwalkerPool\Examples\Shop;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Enum\Heartbeat;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\PhpStack;

require __DIR__ . '/bootstrap.php';

$pool = new ConnectionPool(new PoolOptions(maxUses: 3, maxLifetime: 1, heartbeat: Heartbeat::LAZY), new PhpStack());
$pool->setConnectionBuilder(Shop::connection(...));
$borrow = static function (string $when) use ($pool): void {
    $id = $pool->withConnection(static fn (PdoConnection $connection): int => $connection->getId());
    Shop::report("$when: connection $id.", $pool);
};

$borrow('First use');
$borrow('Second use, after a ping');
$borrow('Third use, which is the last');
$borrow('A replacement');
sleep(2);
$borrow('Two seconds later, past maxLifetime');

echo 'Dropped: ', json_encode($pool->stats()->dropped), "\n";
