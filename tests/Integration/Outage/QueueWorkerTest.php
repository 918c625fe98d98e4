<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Outage;

use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Support\Eventually;
use WindwalkerPool\Tests\Support\TestCase;

/** The queue worker of the examples, on a server that misbehaves between its jobs. */
final class QueueWorkerTest extends TestCase
{
    public function testEachJobIsDoneExactlyOnce(): void
    {
        self::skipUnless(Postgres::program() !== null, 'PostgreSQL is not installed');
        self::skipUnless(extension_loaded('pdo_pgsql'), 'This PHP lacks pdo_pgsql');
        $server = new Postgres();
        $command = [PHP_BINARY, '-derror_log=/dev/null', dirname(__DIR__, 3) . '/examples/7-queue-worker.php', '-'];
        $streams = [['pipe', 'r'], ['pipe', 'w'], ['redirect', 1]];
        $worker = proc_open($command, $streams, $pipes, env_vars: ['SHOP_DSN' => $server->address()] + getenv());
        $order = static function (int $id, ?callable $meanwhile = null) use ($pipes): string {
            fwrite($pipes[0], "$id apples 1\n");
            $meanwhile && $meanwhile();

            return preg_replace('/^.*: (\d+) left.*$/s', '$1', (string) fgets($pipes[1]));
        };
        $endSession = static function () use ($server): void {
            Eventually::holds(static fn () => !array_map($server->kill(...), $server->sessions()));
        };

        $left = ['at first' => $order(1)];
        $endSession();
        $left['before a ping is due'] = $order(2);
        $endSession();
        usleep(600_000);
        $left['after an idle gap'] = $order(3);
        $server->stop();
        $left['during a restart'] = $order(4, $server->start(...));
        $left['delivered twice'] = $order(4);
        // The restarted server has inherited the pipe, and would keep it open.
        $server->stop();
        fclose($pipes[0]);
        $rest = stream_get_contents($pipes[1]);

        self::assertSame(array_combine(array_keys($left), ['11', '10', '9', '8', '8']), $left);
        self::assertStringContainsString('reason="ping_failed"', $rest);
        self::assertSame(0, proc_close($worker), $rest);
    }
}
