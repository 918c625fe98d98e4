<?php

// One query of 20 ms under the given limit, through PdoConnection or windwalker/database. It ends as asked.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Integration\Host\Journal;
use WindwalkerPool\Tests\Support\Framework;

require dirname(__DIR__, 3) . '/autoload.php';

$sql = 'SELECT pg_sleep(0.02)';
$options = isset($_GET['limit']) ? ['name' => 'main', 'host_max_size' => $_GET['limit']] : [];
$journal = new Journal($_GET['journal']);

try {
    if (isset($_GET['framework'])) {
        Framework::load($_GET['framework']);
        $db = Framework::postgres($_GET['dsn'], $options);
        $db->ping();
    } else {
        // The breaker would turn the server's refusals into its own.
        $options += ['breaker_threshold' => 0];
        $pool = PdoConnection::pool(static fn () => new PDO($_GET['dsn']), $options, new PhpStack());
        $connection = $pool->getConnection();
    }
} catch (Throwable $error) {
    exit(str_contains($error->getMessage(), 'too many clients') ? 'too many clients' : $error->getMessage());
}

$journal->opened();
register_shutdown_function($journal->closing(...));
isset($db) ? $db->execute($sql) : $connection->get()->query($sql);
echo 'ok';
// A memory error would discard whatever is still buffered.
ob_get_level() && ob_end_flush();

$spin = static function (): never {
    while (true) {
        continue;
    }
};
match ($_GET['end'] ?? 'release') {
    'release' => isset($connection) && $connection->release(),
    'exit' => exit(),
    'exception' => throw new RuntimeException(),
    'fatal error' => eval('class Twice {} class Twice {}'),
    'memory limit' => str_repeat('x', 1 << 30),
    'time limit' => set_time_limit(1) && $spin(),
    'hang' => sleep(60),
};
