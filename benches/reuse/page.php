<?php

// An application that knows nothing of the extension. It prints its session, its wait for that, and its worker.

declare(strict_types=1);

$began = hrtime(true);
$pdo = new PDO($_GET['dsn'], $_GET['user'] ?? 'web', $_GET['password'], $_GET['options'] ?? []);
// PgBouncer makes a client wait at its first query.
$session = $pdo->query($_GET['sql'])->fetchColumn();
$waited = hrtime(true) - $began;
$sessions = isset($_GET['work']) ? $pdo->query($_GET['work'])->fetchColumn() : null;

echo json_encode([$session, $waited / 1e6, getmypid(), $sessions]);
