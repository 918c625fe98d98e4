<?php

// Connections are checked when they are borrowed, and replaced when they are worn out or old.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

$pool = PdoConnection::pool(Shop::open(...), ['max_uses' => 3, 'max_lifetime' => 1, 'ping_after' => 0]);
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
