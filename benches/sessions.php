<?php

// Prints what clean sessions cost on real servers, in time and in round trips.

declare(strict_types=1);

namespace WindwalkerPool\Benches;

use Closure;
use Swoole\Coroutine;
use WindwalkerPool\Benches\Sessions\Contest;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;
use WindwalkerPool\Tests\Integration\Servers\Postgres;
use WindwalkerPool\Tests\Integration\Servers\RedisServer;
use WindwalkerPool\Tests\Integration\Servers\Relay;

require dirname(__DIR__) . '/tests/autoload.php';
require __DIR__ . '/sessions/Contest.php';

if (!defined('SWOOLE_HOOK_PDO_PGSQL')) {
    echo "Set SWOOLE_EXTENSION to a swoole.so that was built with --enable-swoole-pgsql. Nothing was measured.\n";
    exit;
}

$contests = [
    RedisServer::class => ['Redis `GET`, against `RedisPool`' => ['redisGet']],
    Postgres::class => [
        'PostgreSQL query, against `PDOPool`' => ['query', 'pgsql', true],
        'The same 1 ms away' => ['query', 'pgsql', true],
        'On loopback in 20 coroutines' => ['query', 'pgsql', true, 20],
        'The same in one, `resetSession` off' => ['query', 'pgsql', false],
        'Lease freed before its statement, against after' => ['statementAfterLease', 1],
        '`Database`, against `transaction()`' => ['transaction', 'pgsql'],
    ],
    MariaDb::class => [
        'MariaDB query, against `PDOPool`' => ['query', 'mysql', true],
        'The same 1 ms away' => ['query', 'mysql', true],
        'On loopback with `resetSession` off' => ['query', 'mysql', false],
        '`Database`, against `transaction()`' => ['transaction', 'mysql'],
    ],
];

$hooked = static function (Closure $work): array {
    Coroutine::set(['hook_flags' => SWOOLE_HOOK_TCP | SWOOLE_HOOK_PDO_PGSQL]);
    Coroutine\run(static function () use ($work, &$result): void {
        $result = $work();
    });
    \Swoole\Runtime::enableCoroutine(0);

    return $result;
};

printf("PHP %s, Swoole %s. Figures are for one loan.\n\n", PHP_VERSION, phpversion('swoole'));
$format = "| %-48s | %8s | %8s | %5s | %11s | %10s | %10s |\n";
printf($format, 'Work', 'This', 'Peer', 'Ratio', 'Round trips', "The peer's", 'Reconnects');
$rule = static fn (int $width): string => str_repeat('-', $width - 1) . ':';
printf($format, str_repeat('-', 48), ...array_map($rule, [8, 8, 5, 11, 10, 10]));
foreach ($contests as $class => $rows) {
    if (!$class::program() || !extension_loaded($class::DRIVER)) {
        fprintf(STDERR, "%s is left out: its server or %s is missing.\n", array_key_first($rows), $class::DRIVER);
        continue;
    }
    $relay = new Relay($server = new $class());
    foreach ($rows as $name => $arguments) {
        $method = array_shift($arguments);
        $route = str_contains($name, '1 ms away') ? new Relay($server, delay: 0.001) : $server;
        [$ours, $peer, $reconnects] = $hooked(static function () use ($route, $method, $arguments): array {
            $contest = new Contest($route->port);

            return [...(new Stopwatch(41, 20_000_000))->race($contest->$method(...$arguments)), $contest->reconnects()];
        });
        $count = static function (Closure $loans) use ($relay): string {
            $loans(200);

            return sprintf('%.1f', $relay->roundTripsOf(static fn (): mixed => $loans(400)) / 400);
        };
        $trips = $hooked(static fn (): array => array_map($count, (new Contest($relay->port))->$method(...$arguments)));
        $times = [sprintf('%.1f us', $ours / 1000), sprintf('%.1f us', $peer / 1000), sprintf('%.2fx', $peer / $ours)];
        printf($format, $name, ...[...$times, ...$trips, $reconnects]);
    }
}
