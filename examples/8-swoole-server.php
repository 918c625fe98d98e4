<?php

// A Swoole HTTP server that answers 503 when the wait for a connection times out. Given a port, it
// keeps serving. Otherwise it sends itself five requests at once, and stops.

declare(strict_types=1);

use Swoole\Coroutine;
use Swoole\Coroutine\Http\Client;
use Swoole\Coroutine\Http\Server;
use Swoole\Coroutine\WaitGroup;
use Swoole\Http\Request;
use Swoole\Http\Response;
use WindwalkerPool\Examples\PdoConnection;
use WindwalkerPool\Examples\Shop;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\SwooleStack;

require __DIR__ . '/bootstrap.php';

$pool = new ConnectionPool(new PoolOptions(maxSize: 2, waitTimeout: 0.1, timerInterval: 30), new SwooleStack());
$pool->setConnectionBuilder(Shop::connection(...));

$answer = static function (Request $request, Response $response) use ($pool): void {
    try {
        $response->end($pool->withConnection(static function (PdoConnection $connection): string {
            // Stands for a slow query.
            Coroutine::sleep(1);

            return Shop::amountOf('apples', $connection) . ' apples';
        }));
    } catch (WaitTimeoutException) {
        $response->status(503);
        $response->header('Retry-After', '1');
        $response->end('busy');
    }
};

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

Coroutine::set(['hook_flags' => 0]);
Coroutine\run(static function () use ($pool, $answer, $sendRequests, $argv): void {
    $pool->init();
    $server = new Server('127.0.0.1', (int) ($argv[1] ?? 0));
    $server->handle('/', $answer);
    if (!isset($argv[1])) {
        Coroutine::create($sendRequests, $server);
    }
    $server->start();
    $pool->shutdown(5);
});
