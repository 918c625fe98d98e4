<?php

declare(strict_types=1);

use Windwalker\Pool\ConnectionPool;

require __DIR__ . '/autoload.php';

if (!class_exists(Mockery::class)) {
    require 'Mockery/autoload.php';
}

if (!class_exists(ConnectionPool::class) || !(new ReflectionClass(ConnectionPool::class))->isInternal()) {
    fwrite(STDERR, "The Windwalker\\Pool classes are not the extension's. Run: make test\n");
    exit(1);
}
