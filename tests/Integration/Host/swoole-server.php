<?php

// A Swoole server whose 4 workers share 4 places. A request borrows them all, in the worker that gets it.
// Arguments: the port, an empty folder, and `init`, `user` or `plain`.

declare(strict_types=1);

use Swoole\Http\Request;
use Swoole\Http\Response;
use Swoole\Http\Server;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Host;

if ($argv[3] === 'user') {
    // Each user has a default folder, and the machine's own stay as they are.
    pcntl_unshare(CLONE_NEWNS) && exec('mount --make-rprivate / && mount -t tmpfs tmpfs /dev/shm');
} else {
    ini_set('windwalker_pool.host_dir', "$argv[2]/state");
}
$pool = PdoConnection::pool(static fn () => new PDO('sqlite::memory:'), ['name' => 'main', 'host_max_size' => 4]);
$argv[3] === 'init' && $pool->init();

$server = new Server('127.0.0.1', (int) $argv[1], SWOOLE_PROCESS);
// Workers take requests in turn.
$user = $argv[3] === 'user' ? ['user' => 'nobody'] : [];
$server->set(['worker_num' => 4, 'dispatch_mode' => 1, 'max_wait_time' => 20] + $user);
$server->on('request', static function (Request $request, Response $response) use ($pool): void {
    $held = array_map(static fn () => $pool->getConnection(), range(1, 4));
    array_map($pool->release(...), $held);
    [$host] = Host::stats();
    $response->end(json_encode(['worker' => getmypid(), 'total' => $host->total, 'borrows' => $host->borrows]));
});
$server->start();
