<?php

// A queue worker that loses no job when its session dies or its server restarts. With the argument "-" it
// reads orders such as "1 apples 5" from its input. Otherwise it takes three of its own.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\PoolStats;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

const TRIES = 3;

// pool() pings a connection that has sat idle before it lends it, and the grace waits out a restart.
$options = ['name' => 'orders', 'max_size' => 1, 'outage_grace' => 30];
$pool = PdoConnection::pool(Shop::open(...), $options, new PhpStack());

$fill = static function (PDO $pdo, string $id, string $item, string $wanted): void {
    // A commit can work and its answer be lost, so a second try must do no harm.
    $record = $pdo->prepare('INSERT INTO orders VALUES (?) ON CONFLICT DO NOTHING');
    $record->execute([$id]);
    if ($record->rowCount() === 1) {
        $pdo->prepare('UPDATE stock SET amount = amount - ? WHERE item = ?')->execute([$wanted, $item]);
    }
};

$handle = static function (string $id, string $item, string $wanted) use ($pool, $fill): string {
    $job = static function (PdoConnection $db) use ($fill, $id, $item, $wanted): int {
        $db->transaction(static fn (PDO $pdo): mixed => $fill($pdo, $id, $item, $wanted));

        return Shop::amountOf($item, $db);
    };
    for ($try = 1;; $try++) {
        try {
            return "{$pool->withConnection($job)} left";
        } catch (PDOException $error) {
            // Only a broken constraint is the job's own fault. A worker that gives up leaves the job in its queue.
            if (str_starts_with((string) $error->getCode(), '23')) {
                return 'too few in stock';
            }
            $try < TRIES || throw $error;
        }
    }
};

$samples = ['1 apples 5', '2 pears 4', '3 pears 1'];
while ($line = ($argv[1] ?? '') === '-' ? fgets(STDIN) : array_shift($samples)) {
    if (count($order = explode(' ', trim($line))) === 3) {
        Shop::report("Order $order[0], for $order[2] $order[1]: {$handle(...$order)}.", $pool);
    }
    // With no timer, this is what warns of leaks and closes expired connections.
    $pool->maintain();
}

$metrics = explode("\n", PoolStats::toPrometheus($pool->stats()));
echo implode("\n", preg_grep('/^windwalker_pool_(borrows|created|dropped).* [1-9]\d*$/', $metrics)), "\n";
