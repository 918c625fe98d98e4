<?php

// The pool grows on demand up to maxSize, and then refuses.

declare(strict_types=1);

use WindwalkerPool\Examples\Shop;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\PhpStack;

require __DIR__ . '/bootstrap.php';

$pool = new ConnectionPool(['max_size' => '3'], new PhpStack());
$pool->setConnectionBuilder(Shop::connection(...));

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
