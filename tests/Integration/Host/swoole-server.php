<?php

// A Swoole server whose 4 workers share 4 places. A request borrows them all, in the worker that gets it.
// Arguments: the port, and an empty folder.

declare(strict_types=1);

use Swoole\Http\Request;
use Swoole\Http\Response;
use Swoole\Http\Server;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Host;

ini_set('windwalker_pool.host_dir', "$argv[2]/state");
$pool = PdoConnection::pool(static fn () => new PDO('sqlite::memory:'), ['name' => 'main', 'host_max_size' => 4]);

$server = new Server('127.0.0.1', (int) $argv[1], SWOOLE_PROCESS);
// Workers take requests in turn.
$server->set(['worker_num' => 4, 'dispatch_mode' => 1, 'max_wait_time' => 20]);
$server->on('request', static function (Request $request, Response $response) use ($pool, $server): void {
    $held = array_map(static fn () => $pool->getConnection(), range(1, 4));
    array_map($pool->release(...), $held);
    [$host] = Host::stats();
    $response->end(json_encode(['worker' => getmypid(), 'total' => $host->total, 'borrows' => $host->borrows]));
    isset($request->get['reload']) && $server->reload();
});
$server->start();
