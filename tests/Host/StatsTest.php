<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use DomainException;
use ReflectionExtension;
use Windwalker\Pool\Exception\PoolUnavailableException;
use Windwalker\Pool\Host;
use WindwalkerPool\Tests\Support\Eventually;

final class StatsTest extends HostTestCase
{
    public function testAHostWithoutPoolsIsEmptyAndReadingMakesNothing(): void
    {
        self::assertSame([], Host::stats());
        self::assertDirectoryDoesNotExist($this->folder);
    }

    public function testThereIsOneSnapshotForEachNameInOrder(): void
    {
        $this->kept = array_map(fn (string $name) => $this->member(1, compact('name')), ['b', 'c', 'a', 'b']);

        self::assertSame(['a', 'b', 'c'], array_column(Host::stats(), 'name'));
    }

    public function testItSumsThePoolsAndCountsProcesses(): void
    {
        $worker = self::worker(9)->borrow()->borrow();
        [$one, $two] = [$this->member(9), $this->member(9)];
        $held = $one->getConnection();
        array_map(static fn () => $two->getConnection()->release(), range(1, 5));

        self::assertHost(['maxSize' => 9, 'total' => 4, 'idle' => 1, 'borrowed' => 3, 'busy' => 0]);
        self::assertHost(['borrows' => 8, 'created' => 4, 'workers' => 2, 'holders' => []]);
        self::assertSame([1, 5], [$two->stats()->workers, $two->stats()->borrows]);
    }

    public function testWithoutALimitMaxSizeIsTheSum(): void
    {
        $this->kept = [$this->member(-1, ['maxSize' => 2]), $this->member(-1, ['maxSize' => 3])];

        self::assertHost(['maxSize' => 5]);
    }

    public function testCountersOutliveAWorkerAndGaugesDoNot(): void
    {
        foreach ([1, 2, 3] as $round) {
            $worker = self::worker(4)->borrow()->borrow();
            $worker->ask('$pool->dropConnection(array_pop($held));');
            $worker->kill();

            self::assertHost(['borrows' => 2 * $round, 'dropped' => ['requested' => $round]]);
            self::assertHost(['total' => 0, 'borrowed' => 0, 'workers' => 0, 'maxSize' => 4]);
        }
    }

    public function testReadingDoesNotMakeTheReaderLookDead(): void
    {
        $holder = self::worker(1)->borrow();

        $holder->ask('Windwalker\Pool\Host::stats();');

        self::assertNoPlace($this->member(1));
    }

    public function testTheBreakerOpensAndClosesForAll(): void
    {
        $options = ['breakerThreshold' => 2];
        $pools = [$this->member(-1, $options), $this->member(-1, $options)];
        $worker = self::worker(-1, $options);
        foreach ($pools as $pool) {
            self::assertHost(['breakerOpen' => false]);
            $pool->setConnectionBuilder(static fn () => throw new DomainException());
            self::assertThrows(DomainException::class, $pool->getConnection(...));
        }
        self::assertTrue($worker->ask('return $pool->stats()->breakerOpen;'));

        Eventually::holds(static function () use ($worker): bool {
            $answer = $worker->startBorrowing()->answer();

            return !str_starts_with("$answer", PoolUnavailableException::class);
        });

        self::assertFalse($pools[0]->stats()->breakerOpen);
        self::assertHost(['breakerOpen' => false, 'createFailures' => 2, 'created' => 1]);
    }

    public function testANameInPhpinfoCannotPassForMoreRows(): void
    {
        $pool = $this->member(3, ['name' => "a\nLeaks => 7\e[2J"]);
        $held = $pool->getConnection();

        ob_start();
        (new ReflectionExtension('windwalker_pool'))->info();
        $info = ob_get_clean();

        self::assertStringContainsString('"a\nLeaks => 7\u{1b}[2J" => 1 in use, 0 idle, 0 waiting, at most 3', $info);
    }
}
