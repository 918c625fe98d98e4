<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches;

use Closure;
use WindwalkerPool\Tests\Support\Scratch;

/**
 * Loads the workloads for both pools into one process. The extension owns the real class names, so
 * the original runs from a temporary copy in another namespace.
 */
final class Contenders
{
    public const NATIVE = 'WindwalkerPool\\Benches\\Native\\';
    public const ORIGINAL = 'WindwalkerPool\\Benches\\Original\\';

    private Scratch $copies;

    public function __construct()
    {
        $this->copies = new Scratch();
        $benches = dirname(__DIR__);
        spl_autoload_register($this->loader(self::NATIVE, "$benches/fixtures", false));
        require "$benches/workloads.php";
        if (self::whyNoOriginal() === null) {
            spl_autoload_register($this->loader(self::ORIGINAL, "$benches/fixtures", true));
            spl_autoload_register($this->loader('Original\\Pool\\', self::source('pool'), true));
            spl_autoload_register($this->loader('Windwalker\\Utilities\\', self::source('utilities'), false));
            require $this->renamed("$benches/workloads.php");
        }
    }

    public static function whyNoOriginal(): ?string
    {
        return match (true) {
            PHP_VERSION_ID < 80400 => 'it needs PHP 8.4 or later',
            !is_dir(self::source('pool')) => 'set ORIGINAL_POOL_DIR to a checkout of windwalker/pool',
            !is_dir(self::source('utilities')) => 'set ORIGINAL_UTILITIES_DIR to a checkout of windwalker/utilities',
            default => null,
        };
    }

    private static function source(string $package): string
    {
        $installed = dirname(__DIR__, 2) . "/vendor/windwalker/$package";

        return (getenv('ORIGINAL_' . strtoupper($package) . '_DIR') ?: $installed) . '/src';
    }

    private function loader(string $prefix, string $folder, bool $rename): Closure
    {
        return function (string $class) use ($prefix, $folder, $rename): void {
            $file = $folder . '/' . strtr(substr($class, strlen($prefix)), '\\', '/') . '.php';
            if (str_starts_with($class, $prefix) && is_file($file)) {
                require $rename ? $this->renamed($file) : $file;
            }
        };
    }

    private function renamed(string $file): string
    {
        $names = ['Windwalker\\Pool' => 'Original\\Pool', 'Benches\\Native' => 'Benches\\Original'];

        return $this->copies->write(md5($file) . '.php', strtr(file_get_contents($file), $names));
    }
}
