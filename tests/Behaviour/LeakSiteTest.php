<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use Windwalker\Pool\Lease;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;
use WindwalkerPool\Tests\Waiting\SwooleRuntime;

/** A leak is reported wherever it happens, with the whole way to its borrow. */
final class LeakSiteTest extends TestCase
{
    private static function script(string $code, array $env = []): Process
    {
        return Process::code(<<<'PHP'
            use WindwalkerPool\Tests\Support\{ManualScheduler, RecordingLogger, ScratchConnection};
            function pool(array $options = [], string $class = FakeConnection::class) {
                $log = new RecordingLogger(fn ($line) => str_contains($line, 'not released') && print 'leak ');
                $pool = new ConnectionPool($options + ['maxSize' => 9], new PhpStack(), $log);
                $pool->setConnectionBuilder(fn () => new $class());
                return $pool;
            }
            $pool = pool();
            PHP . $code, env: $env);
    }

    public function testLeaksInShutdownFunctionsAreReportedAndWhatIsHeldToTheEndIsNot(): void
    {
        self::assertPrints('leak a leak b leak c leak d leak ', self::script(<<<'PHP'
            $heldToTheEnd = $pool->getConnection();
            register_shutdown_function(function () use ($pool) {
                $pool->getConnection();
                echo 'a ';
                (new Fiber(function () use ($pool) { $held = $pool->getConnection(); }))->start();
                echo 'b ';
                $scratch = pool(['reclaimLeaks' => true], ScratchConnection::class);
                $scratch->getConnection();
                $scratch->maintain();
                echo 'c ';
                $GLOBALS['alsoHeld'] = $pool->getConnection();
                register_shutdown_function(function () use ($pool) {
                    $pool->getConnection();
                    echo 'd ';
                    $heldUntilThisReturns = $pool->getConnection();
                });
            });
            PHP));
    }

    public function testALeakInASwooleLoopThatOnlyRunsAtShutdownIsReported(): void
    {
        SwooleRuntime::skipIfMissing();

        self::assertPrints('end leak ', self::script(<<<'PHP'
            register_shutdown_function(fn () => Swoole\Event::wait());
            Swoole\Coroutine::create(function () use ($pool) {
                $held = $pool->getConnection();
                WindwalkerPool\Tests\Waiting\SwooleRuntime::nap(0.001);
            });
            echo 'end ';
            PHP));
    }

    public function testALeakInARevoltLoopThatOnlyRunsAtShutdownIsReported(): void
    {
        self::needsRevolt();

        self::assertPrints('end leak ', self::script(<<<'PHP'
            register_shutdown_function(Revolt\EventLoop::run(...));
            Revolt\EventLoop::defer(function () use ($pool) { $held = $pool->getConnection(); });
            echo 'end ';
            PHP, Process::UNFREED));
    }

    public function testTheSiteHasEveryGeneratorThatDelegates(): void
    {
        $pool = $this->pool(['maxSize' => 3, 'borrowTraceDepth' => 4]);
        $first = __LINE__ + 1;
        $inner = static fn () => [yield $pool->getConnection(), yield Lease::from($pool), yield $pool->getConnection()];
        $middle = static fn () => yield from $inner();
        $outer = static fn () => yield from $middle();
        $held = iterator_to_array($outer(), false);

        $lines = array_map(static fn (int $line) => __FILE__ . ":$line", range($first, $first + 3));
        self::assertSame([$lines, $lines, $lines], array_column($pool->stats()->holders, 'borrowedAt'));
        self::releaseAll($held);
    }
}
