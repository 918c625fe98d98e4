<?php

// Four workers share four places. The work goes from one worker to the next, and the places follow.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Host;
use Windwalker\Pool\Stack\PhpStack;

require dirname(__DIR__) . '/bootstrap.php';

const PLACES = 4;

$pool = PdoConnection::pool(
    static fn (): PDO => new PDO('sqlite::memory:'),
    ['name' => 'example', 'host_max_size' => PLACES],
    new PhpStack(),
);

// A worker reads how many connections its next job needs, and answers with how many it has open.
$work = static function (mixed $socket) use ($pool): never {
    while (true) {
        $ready = [$socket];
        // With no event loop, it is maintain() that lets idle connections go to a worker that waits.
        if (!stream_select($ready, $none, $none, 0, 10_000)) {
            $pool->maintain();
            continue;
        }
        $needed = fgets($socket) ?: exit;
        for ($held = []; count($held) < (int) $needed;) {
            $held[] = $pool->getConnection();
        }
        array_map($pool->release(...), $held);
        fwrite($socket, "{$pool->totalCount()}\n");
    }
};

$workers = [];
foreach (['A', 'B', 'C', 'D'] as $name) {
    [$workers[$name], $socket] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
    if (pcntl_fork() === 0) {
        // Its socket then ends when the parent does.
        array_map(fclose(...), $workers);
        $work($socket);
    }
}
$ask = static fn (mixed $worker, int $needed): int => fwrite($worker, "$needed\n") ? (int) fgets($worker) : 0;

foreach ([['A', 4], ['B', 1], ['C', 4], ['D', 2], ['A', 4]] as [$busy, $needed]) {
    $ask($workers[$busy], $needed);
    echo "$busy needs $needed:  ";
    foreach ($workers as $name => $worker) {
        printf(' %s [%s]', $name, str_pad(str_repeat('#', $ask($worker, 0)), PLACES, '.'));
    }
    echo "\n";
    usleep(200_000);
}

$host = array_column(Host::stats(), null, 'name')['example'];
echo "The host has $host->total of $host->maxSize open.\n";
array_map(fclose(...), $workers);
array_map(static fn (): int => pcntl_wait($status), $workers);
