<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Host;
use Windwalker\Pool\PoolStats;
use WindwalkerPool\Tests\Support\Process;

/** The command windwalker-pool. */
final class CommandTest extends HostTestCase
{
    private function command(string ...$arguments): Process
    {
        return Process::run([getenv('POOL_COMMAND'), ...$arguments]);
    }

    private function shown(string ...$arguments): string
    {
        $process = $this->command("--dir=$this->folder", ...$arguments);
        self::assertSame(0, $process->status, $process->output);

        return $process->output;
    }

    public function testItHasHelpAndTheExtensionsVersion(): void
    {
        self::assertPrints('windwalker-pool ' . phpversion('windwalker_pool') . "\n", $this->command('--version'));
        self::assertMatchesRegularExpression('/ top .* list .* metrics /s', $this->command('--help')->output);
    }

    public function testBadArgumentsAndFoldersAreNamed(): void
    {
        $calls = ['lsit' => ['lsit'], 'seconds' => ['top', '-d', '0'], '/nowhere' => ['list', '--dir=/nowhere']];
        foreach ($calls as $cause => $arguments) {
            self::assertNotSame(0, ($process = $this->command(...$arguments))->status);
            self::assertStringContainsString($cause, $process->output);
        }
    }

    public function testItListsEachPoolWithTheProcessesThatHoldItsPlaces(): void
    {
        $this->kept = [$holder = self::worker(2)->borrow()->borrow(), self::waiter(2)];

        $expected = "/^main +\\S+ +2 +2 +0 +2 +1 +2  closed\n  processes: $holder->id has 2$/m";
        self::assertMatchesRegularExpression($expected, $this->shown('list'));
        [$pool] = json_decode($this->shown('list', '--json'), true);
        self::assertSame([['pid' => $holder->id, 'places' => 2]], $pool['processes']);
        $stats = json_decode(json_encode(Host::stats()[0]), true);
        self::assertEquals(array_diff_key($stats, ['holders' => 0]), array_intersect_key($pool, $stats));
    }

    public function testAPoolWithoutWorkersComesLast(): void
    {
        $this->kept = [self::worker(1)];
        self::worker(1, ['name' => 'abandoned'])->kill();

        self::assertMatchesRegularExpression('/^main +\S+ +1 .*^abandoned +\S+ +0 /ms', $this->shown('list'));
    }

    public function testTheMetricsAreThoseThatPhpGives(): void
    {
        $this->kept = [self::worker(5, ['autoConnect' => true])->borrow(), self::worker(5, ['name' => "a\"\nb"])];

        self::assertSame(PoolStats::toPrometheus(...Host::stats()), $metrics = $this->shown('metrics'));
        self::assertMatchesRegularExpression('/_connection_create_time_seconds_count{.*"main"} 1$/m', $metrics);
    }

    public function testANameStaysText(): void
    {
        $this->kept = [self::worker(1, ['name' => $name = "\e[2J\u{9b}\u{202e}\nrow 数据库"])];

        self::assertStringContainsString('\u{1b}[2J\u{9b}\u{202e}\nrow 数据库 ', $this->shown('list'));
        self::assertSame($name, json_decode($json = $this->shown('list', '--json'))[0]->name);
        self::assertDoesNotMatchRegularExpression('/[\e\x{9b}]/u', $json);
    }

    public function testTopShowsARateWhileAWorkerBorrows(): void
    {
        $worker = self::worker(1)->borrow();
        $worker->tell('while (true) { array_pop($held)->release(); $held[] = $pool->getConnection(); usleep(100); }');
        $frames = $this->shown('top', '--interval', '0.2', '--frames', '3');

        self::assertSame(3, substr_count($frames, 'BORROWS/S'));
        self::assertMatchesRegularExpression('/^main .* [1-9]\d*  closed$/m', $frames);
    }

    public function testItFindsAFolderThatIsInUse(): void
    {
        $this->kept = [self::worker(1)->borrow()];
        $pools = json_decode(strstr($this->command('list', '--json')->output, "\n]", true) . ']', true);

        self::assertContains($this->folder, array_column($pools, 'folder'));
    }

    public function testRootSeesAnotherUsersPoolAndChangesNothing(): void
    {
        self::skipUnless(posix_geteuid() === 0, 'It needs root');
        $this->kept = [self::worker(3)->borrow()];
        [$file] = glob("$this->folder/*");
        array_map(static fn ($path) => chown($path, 65534), [$this->folder, $file]);
        $state = fn () => [scandir($this->folder), md5_file($file), clearstatcache(), filectime($file)];
        $before = $state();

        self::assertMatchesRegularExpression('/^main +nobody +1 +1 /m', $this->shown('list'));
        self::assertStringContainsString('pool_name="main",user="nobody"} 3', $this->shown('metrics'));
        self::assertSame($before, $state());
        $refusal = self::assertThrows(ConnectionPoolException::class, Host::stats(...), 'the command windwalker-pool');
        self::assertStringNotContainsStringIgnoringCase('remove', $refusal->getMessage());
    }

    public function testAFileOfAnotherFormatIsNamedAndTheRestAreStillShown(): void
    {
        $this->kept = [self::worker(1)];
        file_put_contents("$this->folder/" . md5('') . '.pool', "WWPOOL\0\x09" . str_repeat("\0", 8));
        $process = $this->command('list', '--dir', $this->folder);

        self::assertSame(1, $process->status);
        self::assertMatchesRegularExpression('/^main .*has format version 9/sm', $process->output);
    }
}
