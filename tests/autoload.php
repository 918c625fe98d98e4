<?php

// Finds the classes of the tests and the benchmarks, and whichever peers are present.

declare(strict_types=1);

spl_autoload_register(static function (string $class): void {
    $root = dirname(__DIR__);
    $folders = [
        'WindwalkerPool\\Tests\\' => "$root/tests",
        'WindwalkerPool\\Benches\\' => "$root/benches/src",
        'Amp\\' => "$root/tests/Support/Amp",
        'Revolt\\' => (getenv('REVOLT_DIR') ?: "$root/vendor/revolt/event-loop") . '/src',
    ];
    foreach ($folders as $prefix => $folder) {
        $file = $folder . '/' . strtr(substr($class, strlen($prefix)), '\\', '/') . '.php';
        if (str_starts_with($class, $prefix) && is_file($file)) {
            require $file;
        }
    }
});

if (stream_resolve_include_path('Psr/Log/autoload.php')) {
    require_once 'Psr/Log/autoload.php';
}
