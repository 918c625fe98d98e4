<?php

declare(strict_types=1);

// Prints the tables of docs/reuse-performance.md. It starts its own servers.
// --only=NAME, which may be repeated, chooses tables. --chart=FILE also draws the chart.

namespace WindwalkerPool\Benches\Reuse;

use WindwalkerPool\Benches\Chart;
use WindwalkerPool\Tests\Integration\Servers\Fpm;

require dirname(__DIR__) . '/tests/autoload.php';
require __DIR__ . '/host/Run.php';
foreach (['Site', 'Race', 'Servers', 'Pages', 'Crowd'] as $name) {
    require __DIR__ . "/reuse/$name.php";
}

if (!Fpm::program() || !extension_loaded('pdo_pgsql') || !extension_loaded('pdo_mysql')) {
    fwrite(STDERR, "This needs a PHP with PHP-FPM, pdo_pgsql and pdo_mysql.\n");
    exit(1);
}

$options = getopt('', ['only:', 'chart:']);
[$pages, $crowd] = [new Pages($servers = new Servers()), new Crowd($servers)];
$tables = [
    'real' => $pages->real(),
    'query' => $pages->ofOneQuery(),
    'crowd' => $crowd->rows(),
    'quiet' => $crowd->quiet(),
    'others' => $pages->others(),
];

printf("PHP %s.\n", PHP_VERSION);
foreach (array_intersect_key($tables, array_flip((array) ($options['only'] ?? array_keys($tables)))) as $rows) {
    foreach ($rows as $index => $cells) {
        $line = '| ' . implode(' | ', $cells) . " |\n";
        echo $index > 0 ? $line : "\n$line|---" . str_repeat('|--:', count($cells) - 1) . "|\n";
    }
}
foreach ((array) ($options['chart'] ?? []) as $file) {
    file_put_contents($file, Chart::bars('A page of ten queries with reuse, against plain PDO', $pages->gains));
}
