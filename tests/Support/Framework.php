<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Windwalker\Database\DatabaseAdapter;
use Windwalker\Database\DatabaseFactory;

/** windwalker/database, from a checkout of windwalker/framework. */
final class Framework
{
    private const PACKAGES = ['utilities', 'scalars', 'data', 'event', 'query', 'database'];
    private const EVENTS = 'Psr/EventDispatcher/autoload.php';

    public static function folder(): string
    {
        return (string) getenv('WINDWALKER_FRAMEWORK_DIR');
    }

    public static function whyMissing(): ?string
    {
        return match (true) {
            !is_dir(self::folder() . '/packages/database')
                => 'set WINDWALKER_FRAMEWORK_DIR to a checkout of windwalker/framework',
            PHP_VERSION_ID < 80406 => 'it needs PHP 8.4.6 or later',
            !stream_resolve_include_path(self::EVENTS) => 'install php-psr-event-dispatcher',
            default => null,
        };
    }

    public static function load(string $folder): void
    {
        if (class_exists(DatabaseFactory::class)) {
            return;
        }
        require_once self::EVENTS;
        spl_autoload_register(static function (string $class) use ($folder): void {
            [$vendor, $package, $rest] = explode('\\', $class, 3) + ['', '', ''];
            $file = "$folder/packages/" . strtolower($package) . '/src/' . strtr($rest, '\\', '/') . '.php';
            if ($vendor === 'Windwalker' && $package !== 'Pool' && is_file($file)) {
                require $file;
            }
        });
        foreach (self::PACKAGES as $package) {
            require_once "$folder/packages/$package/src/bootstrap.php";
        }
    }

    public static function postgres(string $dsn, array $pool): DatabaseAdapter
    {
        return (new DatabaseFactory())->create('pdo_pgsql', ['dsn' => $dsn, 'user' => 'pool', 'pool' => $pool]);
    }
}
