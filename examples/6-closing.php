<?php

// Three ways to close: close(), retireAll() and shutdown().

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

$pool = PdoConnection::pool(Shop::open(...), ['max_size' => 3]);
$pool->init();

$held = $pool->getConnection();
Shop::report("close() closes the {$pool->close()} idle ones and spares the borrowed one.", $pool);

$pool->retireAll();
$held->release();
Shop::report('After retireAll(), the borrowed one closes at its release.', $pool);

$pool->getConnection()->release();
Shop::report('The pool still works.', $pool);

$pool->shutdown();
try {
    $pool->getConnection();
} catch (ConnectionPoolException $error) {
    Shop::report("After shutdown(): {$error->getMessage()}", $pool);
}
