<?php

// A pool of a connection class of your own: see src/SqliteConnection.php.

declare(strict_types=1);

use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Examples\Shop;
use WindwalkerPool\Examples\SqliteConnection;

require __DIR__ . '/bootstrap.php';

$file = stream_get_meta_data($temporary = tmpfile())['uri'];
$pool = new ConnectionPool(['max_size' => 2], new PhpStack());
$pool->setConnectionBuilder(static fn (): SqliteConnection => new SqliteConnection($file));
$pool->withConnection(static fn (SqliteConnection $db): int => $db->pdo()->exec('CREATE TABLE notes (text)'));

try {
    $pool->withConnection(static function (SqliteConnection $db) use (&$insert): never {
        $db->pdo()->exec('BEGIN');
        // This statement outlives the connection, and keeps its handle open.
        $insert = $db->pdo()->prepare("INSERT INTO notes VALUES ('unfinished')");
        $insert->execute();
        throw new DomainException();
    });
} catch (DomainException) {
    Shop::report('A borrower threw with the write lock, and was dropped.', $pool);
}

$notes = $pool->withConnection(static function (SqliteConnection $db): array {
    $db->pdo()->exec("INSERT INTO notes VALUES ('finished')");

    return $db->pdo()->query('SELECT text FROM notes')->fetchAll(PDO::FETCH_COLUMN);
});
Shop::report('disconnect() freed the lock. The notes: ' . json_encode($notes), $pool);
