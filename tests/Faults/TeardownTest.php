<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Faults;

use ArrayObject;
use WeakMap;
use WeakReference;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\RecordingLogger;
use WindwalkerPool\Tests\Support\ScratchConnection;
use WindwalkerPool\Tests\Support\TestCase;

/** Moments at which PHP has objects half gone, and no application code may run. */
final class TeardownTest extends TestCase
{
    public function testACycleWithAPoolItsLoggerAndALeakIsFreedInAnyOrder(): void
    {
        mt_srand(1);
        foreach (range(1, 60) as $_) {
            $logger = new RecordingLogger();
            $pool = new ConnectionPool(['reclaimLeaks' => true], new PhpStack(), $logger);
            $pool->setConnectionBuilder(static fn () => new ScratchConnection());
            $owner = (object) ['parts' => [$logger, $pool, $pool->getConnection()]];
            $logger->listener = static fn () => $owner;
            shuffle($owner->parts);
            $watch = WeakReference::create($pool);
            gc_collect_cycles();

            unset($logger, $pool, $owner);
            gc_collect_cycles();
            gc_collect_cycles();

            self::assertNull($watch->get());
        }
    }

    public function testALoggerCannotFindALeakedConnectionInAWeakMap(): void
    {
        $pool = $this->pool(['reclaimLeaks' => true], builder: static fn () => new ScratchConnection());
        $registry = new WeakMap();
        $registry[$connection = $pool->getConnection()] = true;
        $found = new ArrayObject();
        $this->log->listener = static fn () => $found[] = count($registry);

        unset($connection);

        self::assertSame([0, [0]], [$pool->totalCount(), $found->getArrayCopy()]);
    }

    public function testADestructorThatEndsTheScriptKeepsItsExitStatus(): void
    {
        self::assertPrints('', Process::code(<<<'PHP'
            class Kept { public static array $objects; }
            $pool = new ConnectionPool(['reclaimLeaks' => true]);
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            Kept::$objects = [$pool, $pool->getConnection()];
            $pool->shutdown();
            $last = new class { public function __destruct() { exit(5); } };
            PHP, env: Process::UNFREED), status: 5);
    }

    public function testADestructorThatTheCollectorRunsInsideAReleaseMayUseAnotherPool(): void
    {
        self::assertPrints('12', Process::code(<<<'PHP'
            function scratchPool() {
                $pool = new ConnectionPool();
                $pool->setConnectionBuilder(fn () => new WindwalkerPool\Tests\Support\ScratchConnection());
                return $pool;
            }
            class Garbage {
                public static int $runs = 0;
                public $cycle;
                public function __destruct() { scratchPool()->getConnection()->release(); self::$runs++; }
            }
            $pool = scratchPool();
            $fillers = array_map(fn () => new stdClass(), range(1, 200_000));
            // Fills the collector's buffer so that it overflows at each step of the release in turn.
            foreach (range(0, 11) as $room) {
                $held = $pool->getConnection();
                gc_collect_cycles();
                $garbage = new Garbage();
                $garbage->cycle = $garbage;
                unset($garbage);
                for ($count = gc_status()['threshold'] - gc_status()['roots'] - $room; $count > 0; $count--) {
                    $copy = $fillers[$count];
                }
                $pool->release($held);
            }
            gc_collect_cycles();
            echo Garbage::$runs;
            PHP));
    }
}
