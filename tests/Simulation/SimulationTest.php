<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;
use WindwalkerPool\Tests\Waiting\SwooleRuntime;

final class SimulationTest extends TestCase
{
    public static function setups(): array
    {
        $setups = [];
        foreach (Setup::STACKS as $stack) {
            $setups["Fibers, $stack"] = ['fibers', $stack];
            $setups["Swoole, $stack"] = ['swoole', $stack];
        }

        return $setups;
    }

    /** @dataProvider setups */
    #[DataProvider('setups')]
    public function testTheFourRulesHoldWhateverHappensInAnyCall(string $loop, string $stack): void
    {
        $loop === 'swoole' && SwooleRuntime::skipIfMissing();
        $seeds = getenv('SEEDS') ?: '1000';

        self::assertPrints('', Process::php(__DIR__ . '/run.php', [$loop, $stack, '1', $seeds], Process::UNFREED));
    }

    public static function loops(): array
    {
        return [['keeping', 'fibers'], ['keeping', 'swoole'], ['transactions', 'fibers'], ['transactions', 'swoole']];
    }

    /** @dataProvider loops */
    #[DataProvider('loops')]
    public function testTheyHoldForConnectionsThatAreHeldBackAndForTransactions(string $kind, string $loop): void
    {
        $loop === 'swoole' && SwooleRuntime::skipIfMissing();
        self::skipUnless(extension_loaded('pdo_sqlite'), 'This PHP lacks pdo_sqlite');
        $seeds = getenv('SEEDS') ?: '300';

        $process = Process::php(__DIR__ . '/run-on-sqlite.php', [$kind, $loop, '1', $seeds], Process::UNFREED);
        self::assertPrints('', $process);
    }

    public function testTheWarmPathAndTheGeneralPathGiveTheSameTraces(): void
    {
        $other = getenv('OTHER_PATH_LIBRARY');
        self::skipUnless((bool) $other, 'It takes a second build: run make test-paths');
        $arguments = [__DIR__ . '/run.php', 'trace', 'stock', '1', '3000'];

        $ours = Process::php($arguments[0], array_slice($arguments, 1));
        // The php.ini that it inherits loads Swoole already.
        $env = ['LIBRARY' => $other, 'SWOOLE_EXTENSION' => ''];
        $theirs = Process::run([dirname(__DIR__, 2) . '/scripts/php', ...$arguments], env: $env);
        [$ours, $theirs] = [explode("\n", trim($ours->output)), explode("\n", trim($theirs->output))];

        self::assertSame('0 warm', array_pop($ours));
        self::assertGreaterThan(1000, (int) array_pop($theirs), 'The warm path has hardly run');
        self::assertCount(3000, $ours);
        self::assertSame($ours, $theirs);
    }
}
