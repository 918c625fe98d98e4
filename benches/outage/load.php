<?php

// Starts requests at a steady rate, whatever became of the earlier ones, and prints their fates as JSON.

declare(strict_types=1);

namespace WindwalkerPool\Benches\Outage;

use PDO;
use PDOException;
use RuntimeException;
use Swoole\Coroutine;
use Swoole\Coroutine\WaitGroup;
use Windwalker\Pool\Driver\PdoConnection;
use WindwalkerPool\Benches\Contenders;

require dirname(__DIR__, 2) . '/tests/autoload.php';
require __DIR__ . '/Trial.php';

[, $contender, $dsn, $requests, $perSecond, $waitTimeout] = $argv;
[$answers, $refusals] = [[], []];

$open = static function () use ($dsn, &$refusals): PDO {
    $began = Trial::now();
    try {
        return new PDO($dsn);
    } catch (PDOException $error) {
        $refusals[] = $began;
        throw $error;
    }
};

if ($contender === 'native') {
    $settings = ['wait_timeout' => (float) $waitTimeout, 'driver_timeout' => 2, 'outage_grace' => 3, 'ping_after' => 0];
    $pool = PdoConnection::pool($open, $settings);
} else {
    $copies = new Contenders();
    $pool = (require __DIR__ . '/original.php')($open, (int) $waitTimeout);
}

$request = static function () use ($pool): array {
    [$began, $connection, $borrowed] = [Trial::now(), null, null];
    try {
        $connection = $pool->getConnection();
        $pdo = $connection->connect();
        $borrowed = Trial::now();
        $pdo->exec('SELECT pg_sleep(0.002)');
        $connection->release();
        $outcome = 'served';
    } catch (RuntimeException) {
        $connection && $pool->dropConnection($connection);
        $outcome = $borrowed === null ? 'refused' : 'broken';
    }
    $ended = Trial::now();

    return ['borrowed' => $borrowed ?? $ended] + compact('outcome', 'began', 'ended');
};

Coroutine::set(['hook_flags' => SWOOLE_HOOK_PDO_PGSQL]);
Coroutine\run(static function () use ($pool, $request, $requests, $perSecond, &$answers): void {
    $pool->init();
    echo "ready\n";
    $running = new WaitGroup((int) $requests);
    for ($start = Trial::now(), $number = 0; $number < $requests; $number++) {
        $pause = $start + $number / $perSecond - Trial::now();
        $pause >= 0.001 && Coroutine::sleep($pause);
        Coroutine::create(static function () use ($request, $running, &$answers): void {
            $answer = $request();
            $answers[] = $answer;
            $running->done();
        });
    }
    $running->wait();
    $pool->close();
});

echo json_encode([$answers, $refusals, $contender === 'native' ? $pool->stats()->createFailures : null]);
