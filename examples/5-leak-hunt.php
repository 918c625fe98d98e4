<?php

// Finding the line that borrows a connection and never releases it.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

// pool() would reclaim the leak at once.
$pool = PdoConnection::pool(Shop::open(...), ['max_size' => 2, 'reclaim_leaks' => false]);
set_error_handler(static fn (int $level, string $text): bool => (bool) print("Warning: $text\n"), E_USER_WARNING);

$isPlentiful = static function (string $item) use ($pool): bool {
    $connection = $pool->getConnection();
    if (Shop::amountOf($item, $connection) < 5) {
        return false;
    }
    $connection->release();

    return true;
};

$isPlentiful('apples');
$isPlentiful('pears');
Shop::report('The leaked connection keeps its slot.', $pool);

foreach ($pool->stats()->holders as ['id' => $id, 'borrowedAt' => [$site]]) {
    preg_match('/^(.*):(\d+)$/', $site, $place);
    printf("Connection %d was borrowed on line %d: %s\n", $id, $place[2], trim(file($place[1])[$place[2] - 1]));
}

$pool->options->reclaimLeaks = true;
$pool->maintain();
Shop::report('With reclaimLeaks, the slot comes back.', $pool);
