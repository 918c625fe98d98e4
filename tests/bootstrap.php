<?php

declare(strict_types=1);

use Revolt\EventLoop;
use Revolt\EventLoop\Driver\StreamSelectDriver;
use Windwalker\Pool\ConnectionPool;

require __DIR__ . '/autoload.php';

if (!class_exists(Mockery::class)) {
    require 'Mockery/autoload.php';
}

if (!class_exists(ConnectionPool::class) || !(new ReflectionClass(ConnectionPool::class))->isInternal()) {
    fwrite(STDERR, "The Windwalker\\Pool classes are not the extension's. Run: make test\n");
    exit(1);
}

// PHP does not free the cycles that are left at its end, and valgrind would call them leaks. PHPUnit,
// Mockery and Revolt keep some in static properties. A reference that the extension lost survives this.
if (getenv('RUNNER')) {
    register_shutdown_function(static function (): void {
        if (class_exists(EventLoop::class, false)) {
            // Its constructor is what makes a driver's cycles.
            EventLoop::setDriver((new ReflectionClass(StreamSelectDriver::class))->newInstanceWithoutConstructor());
        }
        foreach (get_declared_classes() as $class) {
            foreach ((new ReflectionClass($class))->getProperties(ReflectionProperty::IS_STATIC) as $property) {
                if ($property->hasDefaultValue()) {
                    $property->setValue(null, $property->getDefaultValue());
                }
            }
        }
        gc_collect_cycles();
    });
}
