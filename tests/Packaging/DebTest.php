<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Packaging;

use WindwalkerPool\Tests\Support\Process;

/** Takes the .deb through its whole life, in a minimal Debian that has no build tools. */
final class DebTest extends ShellTestCase
{
    private const SERIES = PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;
    private const PHP = 'php' . self::SERIES;
    private const PACKAGE = self::PHP . '-windwalker-pool';

    public function testItInstallsUpgradesAndLeavesABareDebian(): void
    {
        self::skipUnless(self::succeed('id -u') === "0\n", 'debootstrap and chroot need root');
        $isDebians = self::shell('. /etc/os-release; [ "$ID" = debian ]; dpkg-query --search "$PHP"', self::ROOT);
        self::skipUnless($isDebians->status === 0, PHP_BINARY . " is not Debian's PHP");

        $this->bootstrap();
        $this->pack();
        $this->assertRefusedWithoutPhp();
        $this->apt(sprintf('install %1$s-cli %1$s-fpm %1$s-sqlite3', self::PHP));

        $this->install(1);
        self::assertSame(['cli', 'fpm'], $this->loadedBy());
        self::assertSame('', $this->inside('for tool in cargo rustc cc gcc make; do command -v $tool || :; done'));
        $this->assertTheReadmeExampleRuns();
        self::assertStringContainsString(phpversion('windwalker_pool'), $this->inside('windwalker-pool --version'));
        $notices = $this->inside('cat /usr/share/doc/' . self::PACKAGE . '/copyright');
        self::assertMatchesRegularExpression('/ext-php-rs.*parking_lot.*plt-rs/s', $notices);

        $this->install(2);
        self::assertSame(['cli', 'fpm'], $this->loadedBy());

        $this->apt('remove ' . self::PACKAGE);
        self::assertSame([], $this->loadedBy());
        self::assertSame('/etc/php/' . self::SERIES . "/mods-available/windwalker_pool.ini\n", $this->leftovers());

        $this->install(2);
        self::assertSame(['cli', 'fpm'], $this->loadedBy());

        $this->inside('phpdismod -s cli windwalker_pool');
        $this->install(3);
        self::assertSame(['fpm'], $this->loadedBy());

        $this->inside('phpdismod windwalker_pool');
        $this->install(4);
        self::assertSame([], $this->loadedBy());

        $this->inside('phpenmod windwalker_pool');
        self::assertSame(['cli', 'fpm'], $this->loadedBy());
        $this->apt('purge ' . self::PACKAGE);
        self::assertSame([], $this->loadedBy());
        self::assertSame('', $this->leftovers());
    }

    private function bootstrap(): void
    {
        self::succeed(<<<'SH'
            . /etc/os-release
            mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' "Codename: $VERSION_CODENAME" | sed 1q)
            debootstrap --variant=minbase "$VERSION_CODENAME" root "${mirror:?apt knows none. Run: apt-get update}"
            SH, $this->folder->path);
        // PHP-FPM must not start, or it would outlive the test.
        chmod($this->folder->write('root/usr/sbin/policy-rc.d', "#!/bin/sh\nexit 101\n"), 0755);
    }

    /** Revision 1 is the file that a user gets. The later ones are there to upgrade to. */
    private function pack(): void
    {
        $debs = "{$this->folder->path}/root/debs";
        self::assertSame(1, preg_match('/^Built (dist\/.*\.deb)$/m', self::succeed('make package'), $built));
        self::succeed("for revision in 2 3 4; do scripts/package-deb $debs \$revision; done; cp $built[1] $debs");
        self::assertSame('', self::succeed("lintian --allow-root --fail-on error,warning $built[1]"));
    }

    private function assertRefusedWithoutPhp(): void
    {
        $api = basename(PHP_EXTENSION_DIR);
        $depends = $this->inside('dpkg-deb --field /debs/*-1_*.deb Depends');
        self::assertStringContainsString("phpapi-$api", $depends);
        self::assertStringContainsString('libc6 (>= ', $depends);

        $output = $this->inside('! dpkg --install /debs/*-1_*.deb');
        self::assertStringContainsString("Package phpapi-$api is not installed", $output);
        $this->inside('dpkg --purge ' . self::PACKAGE);
    }

    private function assertTheReadmeExampleRuns(): void
    {
        $pattern = '/^```php\n(?:<\?php\s)?(.*?)^```$.*?^```text\n(.*?)^```$/ms';
        self::assertSame(1, preg_match($pattern, file_get_contents(self::ROOT . '/README.md'), $example));
        $this->folder->write('root/example.php', "<?php\n$example[1]");

        self::assertSame($example[2], $this->inside('php /example.php'));
    }

    private function install(int $revision): void
    {
        $output = $this->apt("install /debs/*-{$revision}_*.deb");

        self::assertStringContainsString('Processing triggers for ' . self::PHP . '-fpm', $output);
        self::assertStringEndsWith("-$revision\n", $this->inside('dpkg-query --show ' . self::PACKAGE));
    }

    /** The server APIs that load the extension. None may warn, as it would of a library that is gone. */
    private function loadedBy(): array
    {
        $loading = [];
        foreach (['cli' => self::PHP, 'fpm' => 'php-fpm' . self::SERIES] as $api => $program) {
            $modules = $this->inside("$program -m");
            self::assertStringNotContainsStringIgnoringCase('warning', $modules);
            if (str_contains($modules, "\nwindwalker_pool\n")) {
                $loading[] = $api;
            }
        }

        return $loading;
    }

    /** Not /var/lib/php, where php-common keeps its record of every module, purged ones too. */
    private function leftovers(): string
    {
        return $this->inside('find /etc /usr -name "*windwalker*"');
    }

    private function apt(string $arguments): string
    {
        return $this->inside("apt-get --yes --no-install-recommends $arguments");
    }

    private function inside(string $script): string
    {
        $env = ['env', '-i', 'PATH=/usr/sbin:/usr/bin', 'DEBIAN_FRONTEND=noninteractive'];
        $process = Process::run([...$env, 'chroot', "{$this->folder->path}/root", 'sh', '-ec', $script]);
        self::assertSame(0, $process->status, "$script\n$process->output");

        return $process->output;
    }
}
