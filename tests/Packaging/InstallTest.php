<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Packaging;

use WindwalkerPool\Tests\Support\Process;

final class InstallTest extends ShellTestCase
{
    private function files(string $below): array
    {
        return array_filter(explode("\n", self::succeed("find $below ! -type d | sort", $this->folder->path)));
    }

    public function testInstallCanBeRepeatedAndUninstallLeavesNothing(): void
    {
        $env = ['DESTDIR' => "{$this->folder->path}/root"];

        self::assertStringContainsString('Installed', self::succeed('make install; make install', env: $env));
        self::assertCount(1, preg_grep('/windwalker_pool\.so$/', $this->files('root')));
        self::assertStringContainsString('Usage', self::succeed("$env[DESTDIR]/usr/local/bin/windwalker-pool -h"));
        $settings = self::succeed('find root -type f -name "*.ini" | xargs cat', $this->folder->path);
        self::assertSame("extension=windwalker_pool\n", $settings);

        self::succeed('make uninstall', env: $env);
        self::assertSame([], $this->files('root'));
    }

    public function testWithNoFolderOfSettingsOnlyOneLineOfPhpIniChanges(): void
    {
        $ini = $this->folder->write('etc/php.ini', '');
        $copy = $this->folder->write("root$ini", 'memory_limit=1G');
        $env = ['DESTDIR' => "{$this->folder->path}/root", 'PHPRC' => dirname($ini), 'PHP_INI_SCAN_DIR' => ''];

        self::succeed('scripts/install install', env: $env);
        self::assertSame("memory_limit=1G\nextension=windwalker_pool\n", file_get_contents($copy));

        self::succeed('scripts/install uninstall', env: $env);
        self::assertSame("memory_limit=1G\n", file_get_contents($copy));
    }

    public function testTheArchiveBuildsAndInstallsThroughPhpize(): void
    {
        self::skipUnless(file_exists(self::ROOT . '/.git'), 'The archive is made from a git checkout');
        $archive = realpath(self::ROOT) . '/dist/windwalker_pool-' . phpversion('windwalker_pool') . '.tar.gz';
        self::succeed("make dist; tar -xzf $archive -C {$this->folder->path} --strip-components=1");
        $build = "{$this->folder->path}/packaging/phpize";
        $configure = './configure --with-php-config="$PHP_CONFIG"';
        self::succeed('"$(echo "$PHP_CONFIG" | sed s/php-config/phpize/)"', $build);

        $withoutCargo = self::shell($configure, $build, ['PATH' => '/usr/bin:/bin']);
        self::assertStringContainsString('configure: error: Rust', $withoutCargo->output);

        self::succeed("$configure; make", $build);
        self::assertFileExists("$build/modules/windwalker_pool.so");
        self::succeed("make install INSTALL_ROOT={$this->folder->path}/root", $build, ['PATH' => '/usr/bin:/bin']);

        [$library] = $this->files('root');
        $output = self::succeed("\"\$PHP\" -d extension=\$PWD/$library examples/1-query.php", $this->folder->path);
        self::assertStringContainsString('12 apples', $output);
    }

    public function testAnApplicationResolvesWithTheStubsInPlaceOfTheOriginal(): void
    {
        $this->install(['windwalker/database' => '*', 'windwalker-pool/stubs' => '@dev']);

        self::assertDirectoryExists("{$this->folder->path}/app/vendor/windwalker/database");
        self::assertDirectoryDoesNotExist("{$this->folder->path}/app/vendor/windwalker/pool");
    }

    public function testAnApplicationThatStillHasTheOriginalGetsTheNativeClasses(): void
    {
        $this->install(['windwalker/database' => '*']);

        self::assertFileExists("{$this->folder->path}/app/vendor/windwalker/pool/src/ConnectionPool.php");
        self::assertPrints('native', Process::php($this->folder->write('app/index.php', <<<'PHP'
            <?php
            require __DIR__ . '/vendor/autoload.php';
            echo (new ReflectionObject(new Windwalker\Pool\ConnectionPool()))->isInternal() ? 'native' : 'userland';
            PHP)));
    }

    /** Packages that stand in for the real ones have their names, versions and requirements. */
    private function install(array $requirements): void
    {
        $original = ['version' => '4.2.1', 'autoload' => ['psr-4' => ['Windwalker\\Pool\\' => 'src/']]];
        $packages = [
            'psr/log' => ['version' => '3.0.0'],
            'windwalker/pool' => $original,
            'windwalker/database' => ['version' => '4.2.1', 'require' => ['windwalker/pool' => '^4.0']],
        ];
        foreach ($packages as $name => $package) {
            $this->folder->write("packages/$name/composer.json", json_encode(['name' => $name] + $package));
        }
        $class = '<?php namespace Windwalker\Pool; class ConnectionPool {}';
        $this->folder->write('packages/windwalker/pool/src/ConnectionPool.php', $class);
        $this->folder->write('app/composer.json', json_encode([
            'repositories' => [
                ['packagist.org' => false],
                ['type' => 'path', 'url' => '../packages/*/*'],
                ['type' => 'path', 'url' => realpath(self::ROOT . '/php-stubs')],
            ],
            'require' => $requirements,
        ]));

        $env = ['COMPOSER_HOME' => "{$this->folder->path}/home", 'COMPOSER_DISABLE_NETWORK' => '1'];
        $command = [PHP_BINARY, trim(shell_exec('command -v composer')), 'install', '--no-interaction'];
        $process = Process::run($command, env: $env, folder: "{$this->folder->path}/app");
        self::assertSame(0, $process->status, $process->output);
    }
}
