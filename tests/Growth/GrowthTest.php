<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Growth;

use PHPUnit\Framework\Attributes\DataProvider;
use WindwalkerPool\Tests\Support\Process;
use WindwalkerPool\Tests\Support\TestCase;

/** Memory is read as the process's resident size, and work as an instruction count, so no clock is involved. */
final class GrowthTest extends TestCase
{
    private static function measure(string $workload, int $size): int
    {
        $process = Process::php(__DIR__ . '/workloads.php', [$workload, "$size"]);
        self::assertSame(0, $process->status, $process->output);

        return (int) $process->output;
    }

    private static function instructions(string $workload, int $size): int
    {
        $counter = 'valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null';
        $process = Process::php(__DIR__ . '/workloads.php', [$workload, "$size"], ['RUNNER' => $counter]);
        self::assertSame(1, preg_match('/I\s+refs:\s+([\d,]+)/', $process->output, $count), $process->output);
        self::assertSame(0, $process->status, $process->output);

        return (int) str_replace(',', '', $count[1]);
    }

    public function testTenMillionBorrowsLeaveMemoryFlat(): void
    {
        self::assertLessThan(1 << 20, self::measure('borrows', 10_000_000) - self::measure('borrows', 100_000));
    }

    public function testAMillionPoolsLeaveMemoryFlat(): void
    {
        self::assertLessThan(4 << 20, self::measure('pools', 1_000_000) - self::measure('pools', 100_000));
    }

    public static function scaled(): array
    {
        return [['connections'], ['connections in a custom stack'], ['waiters'], ['orphans'], ['namesakes']];
    }

    /** @dataProvider scaled */
    #[DataProvider('scaled')]
    public function testWorkAndMemoryGrowInStepWithSize(string $workload): void
    {
        $base = self::instructions($workload, 1);
        $each = static fn (int $size) => (self::instructions($workload, $size) - $base) / $size;
        self::assertLessThan(1.5 * $each(1_000), $each(100_000));

        $resident = self::measure($workload, 1);
        $bytes = static fn (int $size) => (self::measure($workload, $size) - $resident) / $size;
        self::assertLessThan(2 * $bytes(20_000), $bytes(100_000));
    }
}
