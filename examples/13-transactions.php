<?php

declare(strict_types=1);

// Two repositories each borrow for themselves. Inside a transaction they join it, so an order is stored
// whole or not at all.

use Windwalker\Pool\Driver\Database;
use Windwalker\Pool\Driver\PdoConnection;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

$db = new Database(PdoConnection::pool(Shop::open(...)));

$addOrder = static fn (int $id): bool => $db->run(
    static fn (PDO $pdo): bool => $pdo->prepare('INSERT INTO orders VALUES (?)')->execute([$id]),
);
$takePears = static fn (int $amount): bool => $db->run(
    static fn (PDO $pdo): bool => $pdo->prepare("UPDATE stock SET amount = amount - ? WHERE item = 'pears'")
        ->execute([$amount]),
);

foreach ([1 => 2, 2 => 5] as $id => $pears) {
    try {
        $db->transaction(static function () use ($db, $addOrder, $takePears, $id, $pears): void {
            $addOrder($id);
            $db->afterCommit(static fn (): int => print "Order $id is confirmed.\n");
            $takePears($pears);
        }, attempts: 3);
    } catch (PDOException) {
        echo "Order $id asks for too many pears.\n";
    }
}

$stored = $db->run(static fn (PDO $pdo): int => $pdo->query('SELECT count(*) FROM orders')->fetchColumn());
echo "$stored order is stored.\n";
