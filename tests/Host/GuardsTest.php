<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use Closure;
use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Host;
use WindwalkerPool\Tests\Support\Eventually;

/** Only workers map the files that are damaged here, so that a crash fails one test. */
final class GuardsTest extends HostTestCase
{
    public function testTheStateIsPrivateAndANameIsNoPath(): void
    {
        $names = ['../escaped', "{$this->scratch->path}/absolute", "zero\0byte", str_repeat('long', 1000)];
        $this->kept = array_map(fn (string $name) => $this->member(1, compact('name')), $names);

        self::assertEqualsCanonicalizing($names, array_column(Host::stats(), 'name'));
        self::assertSame([$this->folder], glob("{$this->scratch->path}/*"));
        self::assertSame(0700, fileperms($this->folder) & 0777);
        $modes = array_map(static fn (string $file) => fileperms($file) & 0777, glob("$this->folder/*.pool"));
        self::assertSame([0600, 0600, 0600, 0600], $modes);
    }

    public function testARelativeFolderIsRefused(): void
    {
        ini_set('windwalker_pool.host_dir', 'state');

        self::assertThrows(ConnectionPoolException::class, fn () => $this->member(1), 'absolute path');
    }

    public static function faults(): array
    {
        $link = static fn (string $path) => rename($path, "$path.real") && symlink("$path.real", $path);
        $giveAway = static fn (string $path) => @chown($path, posix_geteuid() + 1);
        $writing = static fn (string $bytes) => static fn (string $file) => self::overwrite($file, $bytes);

        return [
            'linked folder' => [true, $link, 'is a link'],
            'linked file' => [false, $link, 'is a link'],
            'hard link' => [false, static fn (string $file) => link($file, "$file.too"), 'is a link'],
            "group's folder" => [true, static fn (string $path) => chmod($path, 0770), 'writable by others'],
            "anybody's file" => [false, static fn (string $path) => chmod($path, 0602), 'writable by others'],
            "another user's folder" => [true, $giveAway, 'another user'],
            "another user's file" => [false, $giveAway, 'another user'],
            'pipe' => [false, static fn (string $file) => unlink($file) && posix_mkfifo($file, 0600), 'plain file'],
            'newer version' => [false, $writing("WWPOOL\0\2"), 'format version 2'],
            'random bytes' => [false, $writing(self::noise(1, 4096)), 'unknown format'],
        ];
    }

    /** @dataProvider faults */
    #[DataProvider('faults')]
    public function testARefusalNamesThePathAndTheCure(bool $isFolder, Closure $spoil, string $fault): void
    {
        self::worker(1)->kill();
        $path = $isFolder ? $this->folder : $this->file();
        self::skipUnless($spoil($path), 'Only root can give a file away');

        foreach ([fn () => $this->member(1), Host::stats(...)] as $use) {
            $message = self::assertThrows(ConnectionPoolException::class, $use, $fault)->getMessage();
            self::assertStringContainsString("$path ", $message);
            self::assertStringContainsString('windwalker_pool.host_dir', $message);
        }
    }

    public static function losses(): array
    {
        $cut = static fn (int $size) => static fn (string $file) => ftruncate(fopen($file, 'r+'), $size);

        return [
            'deleted' => [unlink(...)],
            'deleted with its folder' => [static fn (string $file) => unlink($file) && rmdir(dirname($file))],
            'emptied' => [$cut(0)],
            'cut after the header' => [$cut(512)],
            'zeroed' => [static fn (string $file) => self::overwrite($file, str_repeat("\0", filesize($file)))],
        ];
    }

    /** @dataProvider losses */
    #[DataProvider('losses')]
    public function testWorkersMeetAgainWithTheirPlacesAfterTheFileIsLost(Closure $lose): void
    {
        $workers = [self::worker(2)->borrow(), self::worker(2)->borrow()];
        $useAndRead = <<<'PHP'
            array_pop($held)->release();
            $held[] = $pool->getConnection();
            return array_column(Windwalker\Pool\Host::stats(), 'borrowed');
            PHP;

        self::assertTrue($lose($this->file()));

        Eventually::holds(static fn () => array_map(static fn ($it) => $it->ask($useAndRead), $workers) === [[2], [2]]);
        $late = self::worker(2, ['waitTimeout' => 0.01]);
        self::assertStringStartsWith(WaitTimeoutException::class, $late->startBorrowing()->answer());
    }

    public function testAWorkerBuildsNothingWhileItsFileIsForeignAndGoesOnOnceThatIsDeleted(): void
    {
        $worker = self::worker(2)->borrow();

        self::overwrite($this->file(), self::noise(2, 4096));
        self::assertStringContainsString('unknown format', $worker->startBorrowing()->answer());

        unlink($this->file());
        self::assertSame(2, $worker->startBorrowing()->answer());
        self::assertHost(['borrowed' => 2]);
    }

    public function testNoiseBehindAValidMarkNeitherCrashesNorHangsAWorker(): void
    {
        $worker = self::worker(2, ['waitTimeout' => 5]);
        $use = 'Windwalker\Pool\Host::stats(); $pool->dropConnection($pool->getConnection()); return "served";';

        foreach (range(1, 5) as $seed) {
            self::overwrite($this->file(), "WWPOOL\0\1" . self::noise($seed, 16_384));

            self::assertSame('served', $worker->ask($use), "Seed $seed");
        }
    }

    private function file(): string
    {
        return glob("$this->folder/*.pool")[0];
    }

    private static function overwrite(string $file, string $bytes): bool
    {
        return fwrite(fopen($file, 'r+'), $bytes) === strlen($bytes);
    }

    private static function noise(int $seed, int $length): string
    {
        return (new Randomizer(new Mt19937($seed)))->getBytes($length);
    }
}
