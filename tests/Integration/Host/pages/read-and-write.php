<?php

// A request that keeps its reading connection while it opens one for writing, as Laravel does.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Lease;

$options = ['name' => 'main', 'host_max_size' => $_GET['limit']];
try {
    foreach (['read', 'write'] as $purpose) {
        $leases[$purpose] = Lease::from(PdoConnection::pool(static fn () => new PDO($_GET['dsn']), $options));
        $leases[$purpose]->connection()->get()->query('SELECT pg_sleep(0.02)');
    }
    echo 'ok';
} catch (WaitTimeoutException $error) {
    echo str_contains($error->getMessage(), 'nested') ? 'refused' : 'timed out';
}
