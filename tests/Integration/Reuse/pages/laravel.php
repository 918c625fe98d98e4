<?php

declare(strict_types=1);

$capsule = new Illuminate\Database\Capsule\Manager();
$settings = ['driver' => $client->driver, 'host' => '127.0.0.1', 'port' => $client->port, 'charset' => 'utf8'];
$settings += ['database' => $client->database, 'username' => $client->user, 'password' => $client->password];
$capsule->addConnection($settings + ['timezone' => '+02:00', 'schema' => 'public', 'strict' => true]);
$db = $capsule->getConnection();

$db->getSchemaBuilder()->dropIfExists('notes');
$db->getSchemaBuilder()->create('notes', fn ($table) => [$table->id(), $table->string('text')->unique()]);
$db->transaction(function () use ($db) {
    $db->table('notes')->insert(['text' => 'kept']);
    $db->beginTransaction();
    $db->table('notes')->insert(['text' => 'undone']);
    $db->rollBack();
});
$seen = ['columns' => $db->getSchemaBuilder()->getColumnListing('notes')];
sort($seen['columns']);

$db->disconnect();
$db->statement('CREATE TEMPORARY TABLE scratch (id int)');
$db->getPdo()->exec("BEGIN; INSERT INTO notes (text) VALUES ('lost')");
$db->disconnect();
$seen['after a reconnect'] = $db->statement('CREATE TEMPORARY TABLE scratch (id int)');
$seen['zone'] = $db->selectOne($client->driver === 'pgsql' ? 'SHOW timezone' : 'SELECT @@time_zone');

$id = $client->id($db->getPdo());
$client->open()->exec($client->driver === 'pgsql' ? "SELECT pg_terminate_backend($id, 5000)" : "KILL $id");

return $seen + ['rows' => $db->table('notes')->pluck('text')->all()];
