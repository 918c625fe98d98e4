<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

final class ReuseSettingsTest extends TestCase
{
    private static function info(string ...$settings): string
    {
        self::skipUnless(extension_loaded('pdo_pgsql'), 'This PHP lacks pdo_pgsql');
        $settings = array_map(static fn (string $setting) => "-dwindwalker_pool.reuse$setting", $settings);

        return Process::run([PHP_BINARY, '-ddisplay_errors=1', ...$settings, '--ri', 'windwalker_pool'])->output;
    }

    public function testReuseIsOffUntilItIsAskedFor(): void
    {
        self::assertStringContainsString("Reuse for pgsql => off\nReuse for mysql => off\n", self::info());
        self::assertStringContainsString("Reuse for pgsql => on\nReuse for mysql => off\n", self::info('=pgsql'));
    }

    public function testValuesAreReadAsPeopleTypeThem(): void
    {
        $typed = [['=On'], ['=true'], ['=" PGSQL, "'], ['=on', '.wait_timeout=500ms', '.idle_timeout=" 2 M"']];
        $typed[] = ['=on', '.host_max_size=-1', '.idle_timeout=-1', '.wait_timeout=-1', '.pooler=" Transaction"'];
        foreach ([...$typed, ['=1', '.host_max_size=none', '.idle_timeout=0', '.max_lifetime=1.5h']] as $settings) {
            self::assertStringContainsString('Reuse for pgsql => on', $info = self::info(...$settings));
            self::assertStringNotContainsString('Warning', $info);
        }
    }

    public function testABadValueIsAWarningThatNamesItAndTurnsReuseOff(): void
    {
        $bad = ['=redis', '.host_max_size=-2', '.host_max_size=65536', '.host_max_size=1.5', '.wait_timeout=soon'];
        array_push($bad, '.wait_timeout=nan', '.idle_timeout=-2', '.max_lifetime=0', '.max_lifetime=1e99');
        array_push($bad, '.max_lifetime=-1', '.pooler=pgbouncer', '.keep_custom_settings=some');
        foreach ($bad as $setting) {
            [$name, $value] = explode('=', $setting);
            $info = self::info('=on', $setting);

            self::assertMatchesRegularExpression("/Warning: .* windwalker_pool.reuse$name must be/", $info);
            self::assertMatchesRegularExpression("/Reuse for pgsql => off, because .* \"$value\" given/", $info);
        }
    }

    public function testABlankTimeMeansItsDefaultAndAnUnknownKeyIsIgnoredEachWithAWarning(): void
    {
        $warnings = [
            '.max_lifetime=' => 'max_lifetime is blank, off or none, so its default of 10 s holds',
            '.idle_timeout=off' => 'so its default of 3 s holds',
            '.max_size=5' => 'Did you mean windwalker_pool.reuse.host_max_size?',
            '.Idle_Timeout=5' => 'Did you mean windwalker_pool.reuse.idle_timeout?',
        ];
        foreach ($warnings as $setting => $warning) {
            self::assertStringContainsString($warning, $info = self::info('=on', $setting));
            self::assertStringContainsString('Reuse for pgsql => on', $info);
        }
    }

    public function testAFolderThatCannotWorkIsAWarningAtStartUp(): void
    {
        chmod(($folder = new Scratch())->path, 0777);
        $settings = ['-ddisplay_errors=1', '-dwindwalker_pool.reuse=on', "-dwindwalker_pool.host_dir=$folder->path"];
        $info = Process::run([PHP_BINARY, ...$settings, '--ri', 'windwalker_pool'])->output;

        self::assertMatchesRegularExpression('/Warning: .* is writable by others/', $info);
        self::assertMatchesRegularExpression('/Reuse for pgsql => off, because/', $info);
    }

    public function testADriverThatIsMissingIsAWarning(): void
    {
        preg_match('/^extension="(.*windwalker_pool.*)"/m', file_get_contents(php_ini_loaded_file()), $library);
        $bare = [PHP_BINARY, '-n', "-dextension=$library[1]"];
        self::skipUnless(!str_contains(Process::run([...$bare, '-m'])->output, 'mysql'), 'This PHP has MySQL built in');
        $run = Process::run([...$bare, '-dwindwalker_pool.reuse=mysql', '-r', 'echo "runs";']);

        self::assertStringContainsString('cannot work for mysql, because neither pdo_mysql nor mysqli', $run->output);
        self::assertStringEndsWith('runs', $run->output);
    }

    public function testAScriptCannotChangeThem(): void
    {
        foreach (['', '.host_max_size', '.wait_timeout', '.idle_timeout', '.max_lifetime'] as $name) {
            self::assertIsString(ini_get("windwalker_pool.reuse$name"));
            self::assertFalse(ini_set("windwalker_pool.reuse$name", '1'));
        }
    }
}
