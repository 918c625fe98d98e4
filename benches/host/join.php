<?php

// One request: the nanoseconds to make and free a pool with the given limit, and to connect.

declare(strict_types=1);

use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Stack\PhpStack;

$limit = (int) $_GET['limit'];
$began = hrtime(true);
new ConnectionPool(['name' => 'main', 'hostMaxSize' => $limit], new PhpStack());
$joined = hrtime(true);
$pdo = new PDO($_GET['dsn']);

echo json_encode(['pool' => $joined - $began, 'connect' => hrtime(true) - $joined]);
