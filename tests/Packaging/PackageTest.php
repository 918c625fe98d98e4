<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Packaging;

final class PackageTest extends ShellTestCase
{
    public function testThereIsNoDebForAPhpThatNoPackageOwns(): void
    {
        $folder = $this->folder->path;
        // No package owns a copy. Another PHP stays in place, as it may find its libraries relative to itself.
        $output = self::succeed(<<<'SH'
            if dpkg-query --search "$PHP"; then cp "$PHP" "$FOLDER/php"; PHP=$FOLDER/php; fi
            scripts/package-deb "$FOLDER/dist"
            SH, env: ['FOLDER' => $folder]);

        self::assertMatchesRegularExpression('/^The \.deb is left out: .* is not from a Debian package/m', $output);
        self::assertDirectoryDoesNotExist("$folder/dist");
    }

    public function testTheBinaryForPieHasTheNameThatPieLooksForAndLoads(): void
    {
        $folder = $this->folder->path;
        self::succeed("scripts/package-pie $folder");
        $series = PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;
        $name = 'php_windwalker_pool-' . phpversion('windwalker_pool') . "_php$series-";
        $system = '(x86_64|arm64)-linux-(glibc|musl)(-debug)?(-zts)?';

        self::assertMatchesRegularExpression("/\/$name$system\.tgz$/", glob("$folder/*")[0]);
        $loaded = self::succeed('tar -xzf *.tgz; "$PHP" -n -d extension=./windwalker_pool.so -m', $folder);
        self::assertStringContainsString("\nwindwalker_pool\n", $loaded);
    }

    /** PIE has Composer unpack the archive, and then builds in the folder that composer.json names. */
    public function testComposerUnpacksTheArchiveForPieToWhereTheBuildPathLeads(): void
    {
        self::skipUnless(file_exists(self::ROOT . '/.git'), 'The archive is made from a git checkout');
        $version = phpversion('windwalker_pool');
        $archive = realpath(self::ROOT) . "/dist/php_windwalker_pool-$version-src.tgz";
        self::succeed("rm -f $archive; make package");
        $package = ['name' => 'pie/source', 'version' => $version, 'dist' => ['type' => 'tar', 'url' => $archive]];
        $this->folder->write('composer.json', json_encode([
            'repositories' => [['packagist.org' => false], ['type' => 'package', 'package' => $package]],
            'require' => ['pie/source' => $version],
        ]));

        self::succeed('composer install --no-interaction', $this->folder->path, ['COMPOSER_HOME' => 'home']);

        $source = "{$this->folder->path}/vendor/pie/source";
        $buildPath = json_decode(file_get_contents("$source/composer.json"), true)['php-ext']['build-path'];
        self::assertFileExists("$source/$buildPath/config.m4");
        self::assertFileExists("$source/.cargo/config.toml");
    }
}
