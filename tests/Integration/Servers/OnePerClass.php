<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

/** One server for a whole class of tests, which names it in SERVER, and its drivers in EXTENSIONS. */
trait OnePerClass
{
    private static ?Database $server = null;

    public static function tearDownAfterClass(): void
    {
        self::$server?->stop();
        self::$server = null;
    }

    protected static function server(): Database
    {
        $class = static::SERVER;
        self::skipUnless($class::program() !== null, "The program for $class is not installed");
        foreach (static::EXTENSIONS as $extension) {
            self::skipUnless(extension_loaded($extension), "This PHP lacks $extension");
        }

        return self::$server ??= new $class();
    }
}
