<?php

// Runs every example whose runtime is present.

declare(strict_types=1);

require __DIR__ . '/bootstrap.php';

$missing = array_filter([
    '8-swoole-server.php' => extension_loaded('swoole') ? null : 'set SWOOLE_EXTENSION to a swoole.so',
    '9-revolt.php' => class_exists(Revolt\EventLoop::class) ? null : 'set REVOLT_DIR to a checkout of Revolt',
]);

$scripts = glob(__DIR__ . '/[0-9]*.php');
natsort($scripts);

foreach ($scripts as $script) {
    $name = basename($script);
    echo "\n== examples/$name\n";
    if (isset($missing[$name])) {
        echo "Left out. To run it, $missing[$name].\n";
        continue;
    }
    passthru(escapeshellarg(PHP_BINARY) . ' ' . escapeshellarg($script), $status);
    if ($status !== 0) {
        exit($status);
    }
}
