<?php

// A Swoole HTTP server that answers 503 when it has no connection to give, and whose workers stop cleanly.
// Given a port, it keeps serving, and SIGUSR1 reloads it. Otherwise it sends itself five requests, and stops.

declare(strict_types=1);

use Swoole\Coroutine;
use Swoole\Coroutine\Http\Client;
use Swoole\Coroutine\WaitGroup;
use Swoole\Http\Request;
use Swoole\Http\Response;
use Swoole\Http\Server;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Stack\SwooleStack;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

// The pool opens nothing yet, so each worker gets an empty one of its own.
$stack = new SwooleStack();
$options = ['max_size' => 2, 'wait_timeout' => 0.1, 'timer_interval' => 30];
$pool = PdoConnection::pool(Shop::open(...), $options, $stack);

$sendRequests = static function (Server $server): void {
    $requests = new WaitGroup(5);
    foreach (range(1, 5) as $number) {
        Coroutine::create(static function () use ($server, $requests): void {
            $client = new Client('127.0.0.1', $server->port);
            $client->get('/');
            echo "$client->statusCode $client->body\n";
            $requests->done();
        });
    }
    $requests->wait();
    $server->shutdown();
};

$server = new Server('127.0.0.1', (int) ($argv[1] ?? 0), SWOOLE_PROCESS);
$server->set(['worker_num' => 1, 'max_wait_time' => 10, 'log_level' => SWOOLE_LOG_WARNING]);

// Without the hooks, each query would block every coroutine of the worker.
$server->set(['hook_flags' => SWOOLE_HOOK_ALL]);

$server->on('workerStart', static function (Server $server) use ($pool, $sendRequests, $argv): void {
    $pool->init();
    isset($argv[1]) || Coroutine::create($sendRequests, $server);
});

$server->on('request', static function (Request $request, Response $response) use ($pool): void {
    try {
        $response->end($pool->withConnection(static function (PdoConnection $db): string {
            // Stands for a slow query.
            Coroutine::sleep(1);

            return Shop::amountOf('apples', $db) . ' apples';
        }));
    } catch (ConnectionPoolException) {
        $response->status(503);
        $response->header('Retry-After', '1');
        $response->end('busy');
    }
});

// The timer would keep the worker alive. Requests are still under way, and may yet borrow.
$server->on('workerExit', static fn (): mixed => $stack->stopTimer());

$server->on('workerStop', static function () use ($pool): void {
    echo "The worker stops with {$pool->shutdown()} borrowed and {$pool->totalCount()} open.\n";
});

$server->start();
