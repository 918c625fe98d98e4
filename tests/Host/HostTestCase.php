<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Host;
use Windwalker\Pool\Stack\StackInterface;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\Scratch;
use WindwalkerPool\Tests\Support\TestCase;

/** Each test has a host to itself. */
abstract class HostTestCase extends TestCase
{
    private const OPTIONS = ['name' => 'main', 'hostWide' => true, 'minSize' => 0, 'maxSize' => 8];

    protected ?Scratch $scratch;
    protected string $folder;
    /** What a test only keeps alive. Opcache removes a variable that nothing reads. */
    protected array $kept = [];

    protected function setUp(): void
    {
        parent::setUp();
        self::skipUnless(extension_loaded('pcntl') && extension_loaded('posix'), 'pcntl or posix is missing');
        $this->scratch = new Scratch();
        ini_set('windwalker_pool.host_dir', $this->folder = "{$this->scratch->path}/state");
    }

    protected function tearDown(): void
    {
        $this->kept = [];
        ini_restore('windwalker_pool.host_dir');
        $this->scratch = null;
    }

    /** A pool in this process. Its waits are short unless the options say otherwise. */
    protected function member(int $limit, array $options = [], ?StackInterface $stack = null): ConnectionPool
    {
        return $this->pool($options + ['hostMaxSize' => $limit, 'waitTimeout' => 0.01] + self::OPTIONS, $stack);
    }

    protected static function worker(int $limit, array $options = []): Worker
    {
        return new Worker($options + ['hostMaxSize' => $limit, 'waitTimeout' => 50] + self::OPTIONS);
    }

    /** A worker that has begun to wait for a place, behind any that wait already. */
    protected static function waiter(int $limit): Worker
    {
        return self::startWaiting(self::worker($limit));
    }

    protected static function startWaiting(Worker $worker): Worker
    {
        $before = Host::stats()[0]->waiting;
        $worker->startBorrowing();
        Eventually::holds(static fn () => Host::stats()[0]->waiting > $before);

        return $worker;
    }

    /** Runs statements in a new process on this test's host. */
    protected function script(string $code, array $env = []): Process
    {
        $log = "ini_set('error_log', '{$this->scratch->path}/log');";

        return Process::code("ini_set('windwalker_pool.host_dir', '$this->folder'); $log $code", env: $env);
    }

    protected static function assertHost(array $expected): void
    {
        [[$stats], $names] = [Host::stats(), array_keys($expected)];

        self::assertSame($expected, array_combine($names, array_map(static fn ($name) => $stats->$name, $names)));
    }

    protected static function assertNoPlace(ConnectionPool $pool): void
    {
        self::assertThrows(WaitTimeoutException::class, $pool->getConnection(...));
    }
}
