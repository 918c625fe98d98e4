<?php

// A query through the pool: borrow, use, release.

declare(strict_types=1);

use WindwalkerPool\Examples\Shop;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\PhpStack;

require __DIR__ . '/bootstrap.php';

$pool = new ConnectionPool(new PoolOptions(maxSize: 2), new PhpStack());
$pool->setConnectionBuilder(Shop::connection(...));
$pool->init();
Shop::report('init() fills the pool.', $pool);

foreach (['apples', 'pears'] as $item) {
    $connection = $pool->getConnection();
    try {
        $amount = Shop::amountOf($item, $connection);
        Shop::report("Connection {$connection->getId()}, use {$connection->getCurrentUses()}: $amount $item.", $pool);
    } finally {
        $connection->release();
    }
}
Shop::report('Both queries shared one connection.', $pool);
