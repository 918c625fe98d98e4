<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Packaging;

use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

abstract class ShellTestCase extends TestCase
{
    protected const ROOT = __DIR__ . '/../..';

    protected Scratch $folder;

    protected function setUp(): void
    {
        $this->folder = new Scratch();
    }

    /** Runs as a user would, without the settings that load the extension for the tests. */
    protected static function shell(string $script, string $folder, array $env = []): Process
    {
        $clean = ['env', '-u', 'PHPRC', '-u', 'PHP_INI_SCAN_DIR', '-u', 'CARGO_TARGET_DIR', '-u', 'MAKEFLAGS'];
        $assignments = array_map(static fn ($name) => "$name=$env[$name]", array_keys($env));

        return Process::run([...$clean, 'PHP=' . PHP_BINARY, ...$assignments, 'sh', '-ec', $script], folder: $folder);
    }

    protected static function succeed(string $script, string $folder = self::ROOT, array $env = []): string
    {
        $process = self::shell($script, $folder, $env);
        self::assertSame(0, $process->status, $process->output);

        return $process->output;
    }
}
