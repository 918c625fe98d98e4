<?php

// Neither an exception nor a forgotten transaction reaches the next borrower, or costs a connection.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

$pool = PdoConnection::pool(Shop::open(...), ['max_size' => 1]);

try {
    $pool->withConnection(static fn (PdoConnection $db): mixed => $db->transaction(static function (PDO $pdo): never {
        $pdo->exec('UPDATE stock SET amount = amount - 1');
        throw new DomainException('The card was declined');
    }));
} catch (DomainException $error) {
    Shop::report("{$error->getMessage()}, and transaction() rolled back.", $pool);
}

$pool->withConnection(static fn (PdoConnection $db): int => $db->get()->exec('BEGIN; UPDATE stock SET amount = 0'));
Shop::report('This borrower left a transaction open.', $pool);

$pool->withConnection(static function (PdoConnection $db) use ($pool): void {
    $apples = Shop::amountOf('apples', $db);
    Shop::report("The next one has connection {$db->getId()} still, and sees $apples apples.", $pool);
});
