<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Host;

use WindwalkerPool\Tests\Support\Process;

final class ExamplesTest extends HostTestCase
{
    public function testThePlacesFollowTheWork(): void
    {
        $output = $this->example('places.php');

        self::assertStringStartsWith("A needs 4:   A [####] B [....] C [....] D [....]\n", $output);
        self::assertStringContainsString("C needs 4:   A [....] B [....] C [####] D [....]\n", $output);
        self::assertStringEndsWith("A [####] B [....] C [....] D [....]\nThe host has 4 of 4 open.\n", $output);
    }

    public function testTheMetricsAreThoseOfAllWorkers(): void
    {
        $this->kept = [self::worker(5)->borrow(), self::worker(5)->borrow()->borrow()];

        $output = $this->example('metrics.php');

        self::assertMatchesRegularExpression('/^db_client_connection_count{.*"main".*"used"} 3$/m', $output);
    }

    public function testTopShowsEachPoolWithItsNameAsText(): void
    {
        self::assertStringContainsString('No pool', $this->example('top.php', '0', '1'));
        $this->kept = [self::worker(2)->borrow()->borrow(), self::waiter(2), self::worker(7, ['name' => "\e[2J"])];

        $output = $this->example('top.php', '0', '2');

        self::assertSame(2, preg_match_all('/^main +2 +2 +0 +2 +1 +0  closed$/m', $output), $output);
        self::assertStringContainsString('\033[2J ', $output);
    }

    public function testTopShowsARateWhileAWorkerBorrows(): void
    {
        $worker = self::worker(1)->borrow();
        $worker->tell('while (true) { array_pop($held)->release(); $held[] = $pool->getConnection(); usleep(100); }');

        self::assertMatchesRegularExpression('/^main .* [1-9]\d*  closed$/m', $this->example('top.php', '0.1', '3'));
    }

    private function example(string $name, string ...$arguments): string
    {
        $script = dirname(__DIR__, 2) . "/examples/host/$name";
        $argv = var_export([$script, ...$arguments], true);
        $process = $this->script("\$argv = $argv; require \$argv[0];", Process::UNFREED);
        self::assertSame(0, $process->status, $process->output);
        self::assertStringNotContainsString(' on line ', $process->output);

        return $process->output;
    }
}
