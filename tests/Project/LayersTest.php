<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Project;

use PHPUnit\Framework\TestCase;
use RecursiveDirectoryIterator;
use RecursiveIteratorIterator;

/** The source keeps to what docs/architecture.md says of who may use whom. */
final class LayersTest extends TestCase
{
    /** Each may use only those before it. */
    private const LAYERS = [
        'engine', 'os', 'zend', 'peers', 'error_log', 'exceptions', 'enums', 'logging', 'host', 'runtime',
        'drivers', 'reuse', 'options', 'connection', 'stack', 'pool', 'compat', 'classes', 'command',
    ];

    /** @return array<string, string> Each module's code, without comments and tests. */
    private static function sources(): array
    {
        [$root, $sources] = [dirname(__DIR__, 2) . '/src/', []];
        foreach (new RecursiveIteratorIterator(new RecursiveDirectoryIterator($root)) as $path => $file) {
            if (preg_match('~^(?!lib\.rs|.*tests)(.*?)(/mod)?\.rs$~', substr($path, strlen($root)), $match)) {
                $sources[$match[1]] = preg_replace('~//.*|^#\[cfg\(test\)\][\s\S]*~m', '', file_get_contents($path));
            }
        }

        return $sources;
    }

    /** @return array<string, list<string>> For each module, the others that it names. */
    private static function imports(): array
    {
        [$sources, $imports] = [self::sources(), []];
        foreach ($sources as $module => $source) {
            $named = [];
            preg_match_all('~\b(crate|super)((?:::\w+)*)(?:::\{([^;]*)\};)?~', $source, $paths, PREG_SET_ORDER);
            foreach ($paths as $path) {
                $start = ($path[1] === 'super' ? dirname("/$module") : '') . str_replace('::', '/', $path[2]);
                foreach (explode(',', $path[3] ?? '') as $item) {
                    $name = trim("$start/" . strtok(trim($item), ' :'), '/');
                    while (!in_array($name, ['', '.'], true) && !isset($sources[$name])) {
                        $name = dirname($name);
                    }
                    $named[] = $name;
                }
            }
            $imports[$module] = array_values(array_diff(array_unique($named), [$module, '', '.']));
        }

        return $imports;
    }

    public function testAFolderUsesOnlyThoseBelowIt(): void
    {
        $rank = array_flip(self::LAYERS);
        foreach (self::imports() as $module => $others) {
            foreach ($others as $other) {
                $this->assertTrue($rank[strtok($other, '/')] <= $rank[strtok($module, '/')], "$module uses $other");
            }
        }
    }

    public function testWhatHostsShareNeedsNoPhp(): void
    {
        $isPure = static fn ($module) => in_array(strtok($module, '/'), ['engine', 'os', 'host'], true);
        foreach (array_filter(self::imports(), $isPure, ARRAY_FILTER_USE_KEY) as $module => $others) {
            $this->assertSame($others, array_filter($others, $isPure), $module);
        }
    }

    public function testNoTypeGrowsLargeOrSpreadsOverManyFiles(): void
    {
        $methods = [];
        foreach (self::sources() as $module => $source) {
            preg_match_all('~^impl(?:<[^>]*>)? (\w+)(?:<.*>)? \{$([\s\S]*?)^\}~m', $source, $blocks, PREG_SET_ORDER);
            foreach ($blocks as [, $type, $body]) {
                $methods[$type][$module] ??= 0;
                $methods[$type][$module] += preg_match_all('~^    (\w\S* )*fn ~m', $body);
            }
        }

        $this->assertGreaterThan(0, array_sum($methods['Pool']));
        foreach ($methods as $type => $byFile) {
            $this->assertLessThanOrEqual(count($byFile) > 2 ? 24 : 36, array_sum($byFile), "The methods of $type");
        }
    }

    /** A file may use what its folder's mod.rs declares or passes on. */
    public function testNoFilesOutsideZendImportEachOtherInACircle(): void
    {
        $left = array_filter(self::imports(), fn ($module) => strtok($module, '/') !== 'zend', ARRAY_FILTER_USE_KEY);
        $this->assertContains('pool/waiting', $left['pool/borrowing']);
        do {
            $before = $left;
            foreach ($left as $module => $others) {
                $isOpen = static fn ($other) => isset($left[$other]) && !str_starts_with($module, "$other/");
                if (!array_filter($others, $isOpen)) {
                    unset($left[$module]);
                }
            }
        } while ($left !== $before);

        $this->assertSame([], array_keys($left));
    }
}
