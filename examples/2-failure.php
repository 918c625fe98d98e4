<?php

// A failure drops its connection, and a forgotten transaction is rolled back.

declare(strict_types=1);

use WindwalkerPool\Examples\PdoConnection;
use WindwalkerPool\Examples\Shop;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\PhpStack;

require __DIR__ . '/bootstrap.php';

$pool = new ConnectionPool(new PoolOptions(maxSize: 1), new PhpStack());
$pool->setConnectionBuilder(Shop::connection(...));

$connection = $pool->getConnection();
try {
    $connection->pdo()->query('SELECT * FROM no_such_table');
} catch (PDOException) {
    $pool->dropConnection($connection);
    Shop::report("The query failed, so connection {$connection->getId()} is dropped.", $pool);
} finally {
    // After a drop this does nothing.
    $connection->release();
}

$connection = $pool->getConnection();
$connection->pdo()->beginTransaction();
$connection->pdo()->exec('UPDATE stock SET amount = 0');
$connection->release();
Shop::report("Connection {$connection->getId()} came back inside a transaction.", $pool);

$apples = $pool->withConnection(static fn (PdoConnection $next): int => Shop::amountOf('apples', $next));
Shop::report("reset() rolled it back: the next borrower sees $apples apples.", $pool);
