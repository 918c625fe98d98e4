<?php

declare(strict_types=1);

$settings = ['driver' => "pdo_$client->driver", 'host' => '127.0.0.1', 'port' => $client->port, 'charset' => 'utf8'];
$db = Doctrine\DBAL\DriverManager::getConnection($settings + ['dbname' => $client->database, 'user' => $client->user]);
$db->setNestTransactionsWithSavepoints(true);

$table = new Doctrine\DBAL\Schema\Table('memos');
$table->addColumn('text', 'string', ['length' => 255]);
$db->executeStatement('DROP TABLE IF EXISTS memos');
$db->createSchemaManager()->createTable($table);
$db->transactional(function () use ($db) {
    $db->insert('memos', ['text' => 'kept']);
    $db->beginTransaction();
    $db->insert('memos', ['text' => 'undone']);
    $db->rollBack();
});
$seen = ['columns' => array_keys($db->createSchemaManager()->listTableColumns('memos'))];

$db->close();
$db->executeStatement('CREATE TEMPORARY TABLE scratch (id int)');
$db->beginTransaction();
$db->insert('memos', ['text' => 'lost']);
$db->close();
$seen['after a reconnect'] = $db->executeStatement('CREATE TEMPORARY TABLE scratch (id int)');

$id = $client->id($db->getNativeConnection());
$client->open()->exec($client->driver === 'pgsql' ? "SELECT pg_terminate_backend($id, 5000)" : "KILL $id");
try {
    $db->fetchOne('SELECT 1');
} catch (Doctrine\DBAL\Exception $error) {
    $seen['after a kill'] = $error::class;
    $db->close();
}

return $seen + ['rows' => $db->fetchFirstColumn('SELECT text FROM memos')];
