<?php

declare(strict_types=1);

if (!extension_loaded('windwalker_pool')) {
    fwrite(STDERR, "The extension is not loaded. Run `make install`, or: scripts/php $argv[0]\n");
    exit(1);
}

require_once __DIR__ . '/src/SqliteConnection.php';
require_once __DIR__ . '/src/Shop.php';

// In an application, Composer's autoloader finds Revolt.
spl_autoload_register(static function (string $class): void {
    $folder = getenv('REVOLT_DIR') ?: dirname(__DIR__) . '/vendor/revolt/event-loop';
    $file = "$folder/src/" . strtr(substr($class, strlen('Revolt\\')), '\\', '/') . '.php';
    if (str_starts_with($class, 'Revolt\\') && is_file($file)) {
        require $file;
    }
});
