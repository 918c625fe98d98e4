<?php

// Prints the benchmark's table. Options: --laps=N (default 201), --chart=FILE.svg.

declare(strict_types=1);

namespace WindwalkerPool\Benches;

use WindwalkerPool\Tests\Integration\Servers\Postgres;

require dirname(__DIR__) . '/tests/autoload.php';

$options = getopt('', ['laps:', 'chart:']);

$measure = static function (string $jit, string ...$arguments): mixed {
    $settings = ['-dopcache.enable_cli=1', "-dopcache.jit=$jit", '-dopcache.jit_buffer_size=64M'];
    $command = [PHP_BINARY, ...$settings, __DIR__ . '/measure.php', ...$arguments];
    $process = proc_open($command, [1 => ['pipe', 'w']], $pipes);
    $output = stream_get_contents($pipes[1]);
    if (proc_close($process) !== 0) {
        fwrite(STDERR, "A measurement failed:\n$output\n");
        exit(1);
    }

    return json_decode($output, true, flags: JSON_THROW_ON_ERROR);
};

$missing = array_filter([
    'The original' => Contenders::whyNoOriginal(),
    'Swoole' => extension_loaded('swoole') ? null : 'set SWOOLE_EXTENSION to a swoole.so',
    'Revolt' => class_exists(\Revolt\EventLoop::class) ? null : 'set REVOLT_DIR to a checkout of it',
    'PostgreSQL' => Postgres::program() && extension_loaded('pdo_pgsql') ? null : 'install it and pdo_pgsql',
    'opcache' => extension_loaded('Zend OPcache') ? null : 'without it, the JIT columns have no JIT',
]);
$postgres = isset($missing['PostgreSQL']) ? null : new Postgres();
$timing = ['time', $options['laps'] ?? '201', $postgres?->address() ?? ''];

$report = new Report($measure('disable', ...$timing), $measure('tracing', ...$timing), [
    $measure('disable', 'memory', Contenders::NATIVE),
    isset($missing['The original']) ? null : $measure('disable', 'memory', Contenders::ORIGINAL),
]);

printf("PHP %s with opcache. The peer is windwalker/pool, unless the row names another.\n\n", PHP_VERSION);
echo $report->table();
foreach ($missing as $peer => $advice) {
    echo "\n$peer is missing: $advice.";
}
echo $missing ? "\n" : '';
if (isset($options['chart'])) {
    file_put_contents($options['chart'], $report->chart());
}
