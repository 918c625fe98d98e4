<?php

// A pool in two lines: withConnection() borrows, connects and releases.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

$pool = PdoConnection::pool(Shop::open(...), ['max_size' => 2]);
Shop::report('The pool opens nothing until it is asked.', $pool);

foreach (['apples', 'pears'] as $item) {
    $pool->withConnection(static function (PdoConnection $db) use ($item, $pool): void {
        $amount = Shop::amountOf($item, $db);
        Shop::report("Connection {$db->getId()}, use {$db->getCurrentUses()}: $amount $item.", $pool);
    });
}
Shop::report('Both queries shared one connection.', $pool);
