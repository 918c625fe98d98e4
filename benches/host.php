<?php

// Prints the table of docs/host.md. It starts its own servers.

declare(strict_types=1);

namespace WindwalkerPool\Benches\Host;

use WindwalkerPool\Tests\Integration\Servers\Postgres;

require dirname(__DIR__) . '/tests/autoload.php';
array_map(static fn (string $name): int => require __DIR__ . "/host/$name.php", ['Run', 'WebRows', 'WorkerRows']);

if (!Postgres::program() || !extension_loaded('pdo_pgsql') || !extension_loaded('pcntl')) {
    fwrite(STDERR, "Every row needs PostgreSQL, pdo_pgsql and pcntl.\n");
    exit(1);
}

$postgres = new Postgres();
printf("PHP %s.\n\n| Case | Result |\n|---|---|\n", PHP_VERSION);
// The web rows come last, because they lower the number of clients that the server admits.
foreach ([new WorkerRows($postgres), new WebRows($postgres)] as $group) {
    foreach ($group->rows() as $case => $result) {
        echo "| $case | $result |\n";
    }
}
