<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Project;

use PHPUnit\Framework\TestCase;
use RecursiveDirectoryIterator;
use RecursiveIteratorIterator;

/** What docs/architecture.md says of who may use whom, as far as the compiler does not hold the source to it. */
final class LayersTest extends TestCase
{
    /** In each crate, a module may use only those before it. */
    private const LAYERS = [
        'core/src' => ['engine', 'os', 'session', 'host', 'reuse'],
        'src' => [
            'engine', 'os', 'session', 'host', 'zend', 'peers', 'error_log', 'exceptions', 'enums', 'logging',
            'runtime', 'reuse', 'drivers', 'options', 'connection', 'stack', 'pool', 'classes', 'command',
        ],
    ];

    /** @return array<string, string> Each file's code, without comments. */
    private static function sources(string $crate): array
    {
        [$root, $sources] = [dirname(__DIR__, 2) . "/$crate/", []];
        foreach (new RecursiveIteratorIterator(new RecursiveDirectoryIterator($root)) as $path => $file) {
            if ($file->getExtension() === 'rs' && $file->getFilename() !== 'lib.rs') {
                $sources[substr($path, strlen($root))] = preg_replace('~//.*~', '', file_get_contents($path));
            }
        }

        return $sources;
    }

    /** @return list<string> The top modules that a file names, by `crate::`, or by as many `super::` as lead to the root. */
    private static function modulesNamedIn(string $file, string $source): array
    {
        $depth = substr_count(preg_replace('~/mod\.rs$~', '', $file), '/') + 1;
        preg_match_all(
            "~\b(?:crate::|(?<!::)(?:super::){{$depth}})(?:(\w+)|\{([^;]*)\};)~",
            $source,
            $paths,
            PREG_SET_ORDER
        );
        $lists = array_map(static fn (array $path) => preg_replace('~::(\{[^}]*\}|[\w:*]+)~', '', end($path)), $paths);

        return array_merge(
            ...array_map(static fn (string $list) => preg_split('~\W+~', $list, 0, PREG_SPLIT_NO_EMPTY), $lists)
        );
    }

    public function testEveryWayToNameAModuleIsSeen(): void
    {
        $source = 'use crate::{one, two::{A, b}}; crate::three::f(); use super::super::four; use super::own;';

        self::assertSame(['one', 'two', 'three', 'four'], self::modulesNamedIn('stack/list.rs', $source));
    }

    public function testAModuleUsesOnlyThoseBelowIt(): void
    {
        foreach (self::LAYERS as $crate => $layers) {
            foreach (self::sources($crate) as $file => $source) {
                $rank = array_search(strtok($file, '/.'), $layers, true);
                self::assertNotFalse($rank, "$crate/$file has no layer");
                $above = array_intersect(self::modulesNamedIn($file, $source), array_slice($layers, $rank + 1));
                self::assertSame([], array_values($above), "$crate/$file");
            }
        }
    }

    /** clippy holds every other file to that. */
    public function testAtMostADozenFilesMayChangeAPoolsLedger(): void
    {
        $allowed = array_keys(preg_grep('~(expect|allow)\(clippy::disallowed_methods~', self::sources('src')));

        self::assertContains('pool/hand/mod.rs', $allowed);
        self::assertLessThanOrEqual(12, count($allowed), implode(', ', $allowed));
    }
}
