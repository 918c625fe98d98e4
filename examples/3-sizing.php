<?php

// The pool grows on demand up to maxSize, and then refuses.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

$pool = PdoConnection::pool(Shop::open(...), ['max_size' => 3], new PhpStack());

$held = [];
try {
    while (true) {
        $held[] = $connection = $pool->getConnection();
        Shop::report("Borrowed connection {$connection->getId()}.", $pool);
    }
} catch (ConnectionPoolException $error) {
    Shop::report("A PhpStack cannot wait: {$error->getMessage()}.", $pool);
}

array_map($pool->release(...), $held);
Shop::report('All are back.', $pool);
