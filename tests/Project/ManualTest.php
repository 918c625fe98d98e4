<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Project;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Framework;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

final class ManualTest extends TestCase
{
    public static function pages(): array
    {
        $root = dirname(__DIR__, 2);
        $pages = ["$root/README.md", ...glob("$root/docs/*.md")];

        return array_combine(array_map(basename(...), $pages), array_map(static fn ($page) => [$page], $pages));
    }

    /** Each PHP block is a whole script. The text block after it, if there is one, is what it prints. */
    public static function scripts(): array
    {
        $scripts = [];
        foreach (self::pages() as $name => [$page]) {
            $pattern = '/^```php\n(?:<\?php\n)?(.*?)^```\n(?:\n```text\n(.*?)^```)?/ms';
            preg_match_all($pattern, file_get_contents($page), $blocks, PREG_SET_ORDER);
            foreach ($blocks as $index => $block) {
                $scripts["$name, block $index"] = [$block[1], $block[2] ?? ''];
            }
        }

        return $scripts;
    }

    /** @dataProvider scripts */
    #[DataProvider('scripts')]
    public function testAnExamplePrintsWhatThePageSays(string $code, string $output): void
    {
        str_contains($code, 'Swoole') && self::needsSwoole();
        str_contains($code, 'Revolt') && self::needsRevolt();
        preg_match_all("~^require '(.*)';~m", $code, $required);
        foreach ($required[1] as $file) {
            self::skipUnless((bool) stream_resolve_include_path($file), "$file is not installed");
        }
        $folder = new Scratch();
        $bootstrap = var_export(dirname(__DIR__, 2) . '/examples/bootstrap.php', true);
        $setUp = "require $bootstrap; ini_set('windwalker_pool.host_dir', '$folder->path/state');";
        $setUp .= "ini_set('error_log', '$folder->path/errors.log');";
        // Debian's frameworks raise deprecations on PHP 8.4 and later.
        $setUp .= $required[1] && PHP_VERSION_ID >= 80400 ? 'error_reporting(E_ALL & ~E_DEPRECATED);' : '';
        if (str_contains($code, 'Windwalker\Database')) {
            self::skipUnless(!Framework::whyMissing(), 'windwalker/database: ' . Framework::whyMissing());
            $autoload = var_export(dirname(__DIR__) . '/autoload.php', true);
            $setUp .= "require $autoload; " . Framework::class . '::load(' . Framework::class . '::folder());';
        }
        $script = $folder->write('example.php', "<?php $setUp\n$code");

        // Revolt never frees its loop, and pool() picks Revolt if it is there.
        $usesRevolt = str_contains($code, 'Revolt') || (str_contains($code, '::pool(') && getenv('REVOLT_DIR'));

        self::assertPrints($output, Process::php($script, env: $usesRevolt ? Process::UNFREED : []));
    }

    /** @dataProvider pages */
    #[DataProvider('pages')]
    public function testItsLinksLeadSomewhere(string $page): void
    {
        preg_match_all('/\]\((?!https?:)([^)#]+)/', file_get_contents($page), $links);

        self::assertSame([], array_filter($links[1], static fn ($link) => !file_exists(dirname($page) . "/$link")));
    }
}
