<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Behaviour;

use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** libfaketime steps the wall clock of a child process, and leaves its monotonic clock alone. */
final class ClockTest extends TestCase
{
    private static function withSteps(string $code): Process
    {
        $library = current(glob('/usr/lib/{*/,}faketime/libfaketime.so.1', GLOB_BRACE));
        self::skipUnless((bool) $library, 'libfaketime is missing');
        // PHP may bind an extension straight to libc. Preloaded, it gets libfaketime's clock too.
        preg_match('~/\S*windwalker_pool\S*\.so~', file_get_contents('/proc/self/maps'), $extension);
        $settings = ['FAKETIME' => '+0', 'FAKETIME_NO_CACHE' => '1', 'FAKETIME_DONT_FAKE_MONOTONIC' => '1'];

        return Process::code(<<<'PHP'
            function step(int $hours) {
                $before = (new FakeConnection())->getCreatedTime();
                putenv(sprintf('FAKETIME=%+dh', $hours));
                $after = (new FakeConnection())->getCreatedTime();
                echo abs($after - $before) > 3000 ? '' : "The extension's clock did not step. ";
            }
            $options = ['idleTimeout' => -1, 'heartbeat' => 'lazy'];
            $pool = new ConnectionPool($options, new PhpStack());
            $pool->setConnectionBuilder(fn () => new FakeConnection());
            PHP . $code, env: ['RUNNER' => "env LD_PRELOAD=$library:$extension[0]"] + $settings);
    }

    public function testAStepNeitherSkipsAPingThatIsDueNorMakesOneDue(): void
    {
        self::assertPrints('1 1', self::withSteps(<<<'PHP'
            $pool->options->pingAfter = 0.001;
            ($connection = $pool->getConnection())->release();
            usleep(25_000);
            step(-2);
            $pool->getConnection()->release();
            echo $connection->count('ping'), ' ';
            $pool->options->pingAfter = 1800;
            step(2);
            $pool->getConnection()->release();
            echo $connection->count('ping');
            PHP));
    }

    public function testAStepDoesNotChangeHowLongAConnectionHasBeenHeld(): void
    {
        self::assertPrints('unmoved unmoved ', self::withSteps(<<<'PHP'
            $held = $pool->getConnection();
            usleep(25_000);
            foreach ([2, -2] as $hours) {
                step($hours);
                $seconds = $pool->stats()->holders[0]['heldSeconds'];
                echo $seconds > 0 && $seconds < 3000 ? 'unmoved ' : "$seconds ";
            }
            PHP));
    }
}
