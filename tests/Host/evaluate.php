<?php

// Worker's other end. It runs each line that it reads, and answers with a line.

declare(strict_types=1);

use Psr\Log\NullLogger;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Support\FakeConnection;

require dirname(__DIR__) . '/autoload.php';

$newPool = static function (array $more = []) use ($argv): ConnectionPool {
    $pool = new ConnectionPool($more + json_decode($argv[1], true), new PhpStack(), new NullLogger());
    $pool->setConnectionBuilder(static fn () => new FakeConnection());

    return $pool;
};
[$pool, $held] = [$newPool(), []];

while ($line = fgets(STDIN)) {
    try {
        $answer = eval(json_decode($line));
    } catch (Throwable $error) {
        $answer = $error::class . ": {$error->getMessage()}";
    }
    echo json_encode($answer), "\n";
}
