<?php

// Prints the tables of docs/reuse.md. It starts its own servers. --chart=FILE also draws the chart.

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use WindwalkerPool\Benches\Chart;
use WindwalkerPool\Tests\Integration\Servers\Fpm;
use WindwalkerPool\Tests\Integration\Servers\SecureMariaDb;
use WindwalkerPool\Tests\Integration\Servers\SecurePostgres;

require dirname(__DIR__) . '/tests/autoload.php';
require __DIR__ . '/host/Run.php';
array_map(static fn (string $name): int => require __DIR__ . "/reuse/$name.php", ['Site', 'Race', 'Crowd', 'Soak']);

if (!Fpm::program() || !extension_loaded('pdo_pgsql') || !extension_loaded('pdo_mysql')) {
    fwrite(STDERR, "This needs the system's PHP, with PHP-FPM, pdo_pgsql and pdo_mysql.\n");
    exit(1);
}

[$postgres, $mariaDb, $ratios] = [new SecurePostgres(), new SecureMariaDb(), []];
printf("PHP %s.\n\n", PHP_VERSION);

echo "| Server | Requests a second | Against plain PDO | Against persistent PDO | Against PgBouncer |\n";
echo "|---|--:|--:|--:|--:|\n";
foreach ((new Race($postgres, $mariaDb))->rows() as $name => $rates) {
    $against = static fn (string $peer): string
        => isset($rates[$peer]) ? sprintf('%.2fx', $rates['reuse'] / $rates[$peer]) : '';
    $cells = [$name, number_format($rates['reuse']), ...array_map($against, ['plain', 'persistent', 'PgBouncer'])];
    echo '| ', implode(' | ', $cells), " |\n";
    $ratios[$name] = $rates['reuse'] / $rates['plain'];
}
foreach ((array) (getopt('', ['chart:'])['chart'] ?? []) as $file) {
    file_put_contents($file, Chart::bars('Requests a second with reuse, against plain PDO', $ratios));
}

echo "\n| Load | Served | Most sessions | Found a session | Wait, 99th percentile | Longest wait |\n";
echo "|---|--:|--:|--:|--:|--:|\n";
foreach ((new Crowd($postgres))->rows() as $name => $cells) {
    echo "| $name | ", implode(' | ', $cells), " |\n";
}

echo "\n", (new Soak($mariaDb))->result(), "\n";
