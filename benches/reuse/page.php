<?php

declare(strict_types=1);

// An application that knows nothing of the extension. It prints what its kind of page returns.

$login = $_GET + ['host' => '127.0.0.1', 'user' => 'web', 'options' => [], 'sslmode' => 'disable'];
$typed = static fn (string $value): int|string => is_numeric($value) ? (int) $value : $value;
$login['options'] = array_map($typed, $login['options']);
['driver' => $driver, 'host' => $host, 'port' => $port, 'user' => $user, 'password' => $password] = $login;
$database = $login['database'] ?? ($driver === 'pgsql' ? 'postgres' : 'mysql');
$dsn = "$driver:host=$host;port=$port;dbname=$database" . ($driver === 'pgsql' ? ";sslmode=$login[sslmode]" : '');
$open = static fn (): PDO => new PDO($dsn, $user, $password, $login['options']);
$tenTimes = static fn (Closure $query): int => count(array_map($query, range(1, 10)));

$pages = [
    'query' => static fn (): int => (int) $open()->query('SELECT 1')->fetchColumn(),
    'slow query' => static function () use ($open, $driver): array {
        $began = hrtime(true);
        $sql = $driver === 'pgsql'
            ? 'SELECT pg_backend_pid(), pg_sleep(0.005)'
            : 'SELECT CONNECTION_ID(), SLEEP(0.005)';

        return [$open()->query($sql)->fetchColumn(), (hrtime(true) - $began) / 1e6];
    },
    'Laravel' => static function () use ($login, $database, $tenTimes): int {
        require 'Illuminate/Database/autoload.php';
        $capsule = new Illuminate\Database\Capsule\Manager();
        $defaults = ['charset' => 'utf8', 'schema' => 'public', 'strict' => true, 'username' => $login['user']];
        $capsule->addConnection(compact('database') + $login + $defaults);
        $db = $capsule->getConnection();

        return $tenTimes(static fn (int $id): object => $db->table('people')->where('id', $id)->first());
    },
    'Doctrine' => static function () use ($login, $database, $tenTimes): int {
        require 'Doctrine/DBAL/autoload.php';
        $own = ['driver' => "pdo_$login[driver]", 'dbname' => $database, 'driverOptions' => $login['options']];
        $db = Doctrine\DBAL\DriverManager::getConnection($own + $login);

        return $tenTimes(
            static fn (int $id): array => $db->fetchAssociative('SELECT * FROM people WHERE id = ?', [$id])
        );
    },
    'mysqli' => static fn (): int => (new mysqli($host, $user, $password, $database, (int) $port))
        ->query('SELECT 1')->num_rows,
    'pg_connect' => static function () use ($dsn, $user, $password): int {
        return pg_num_rows(
            pg_query(pg_connect(strtr(substr($dsn, 6), ';', ' ') . " user=$user password=$password"), 'SELECT 1')
        );
    },
    'large row' => static fn (): int => strlen($open()->query("SELECT repeat('x', 10000000)")->fetchColumn()),
    'many statements' => static function () use ($open): int {
        $pdo = $open();
        $run = static fn (int $id): bool => $pdo->prepare('SELECT name FROM people WHERE id = ?')->execute([$id]);

        return count(array_map($run, range(1, 10_000)));
    },
];

echo json_encode($pages[$login['page']]());
