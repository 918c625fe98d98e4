<?php

// Two tenants take turns on one connection, and neither finds what the other set.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;

require __DIR__ . '/bootstrap.php';

$pool = PdoConnection::pool(static function (): PDO {
    $pdo = new PDO('sqlite::memory:');
    $pdo->exec('CREATE TABLE orders (tenant, item)');
    $pdo->exec("INSERT INTO orders VALUES ('Ada', '2 hats'), ('Bo', '1 scarf')");

    return $pdo;
}, ['max_size' => 1]);

// The last request forgets to say whose it is.
foreach (['Ada', 'Bo', null] as $tenant) {
    $pool->withConnection(static function (PdoConnection $db) use ($tenant): void {
        $pdo = $db->get();
        if ($tenant !== null) {
            // On PostgreSQL this would be `SET app.tenant`, for row-level security.
            $pdo->exec("CREATE TEMP VIEW my_orders AS SELECT item FROM orders WHERE tenant = {$pdo->quote($tenant)}");
        }
        try {
            $seen = implode(', ', $pdo->query('SELECT item FROM my_orders')->fetchAll(PDO::FETCH_COLUMN));
        } catch (PDOException $error) {
            $seen = $error->errorInfo[2];
        }
        echo "Connection {$db->getId()} as ", $tenant ?? 'nobody', ": $seen\n";
    });
}
