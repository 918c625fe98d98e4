<?php

declare(strict_types=1);

// Runs the steps of a request that Traffic has made, and returns all that an application could see of each.

use WindwalkerPool\Tests\Integration\Reuse\Client;

$db = Client::attempt($client->with(...$input['login'])->open(...));
if (is_array($db)) {
    return $db;
}

$read = static fn (array $row) => array_map(fn ($it) => is_resource($it) ? stream_get_contents($it) : $it, $row);
$rowsOf = static fn ($result) => match (true) {
    $result instanceof PDOStatement
        => [$result->rowCount(), array_map($read, $result->columnCount() ? $result->fetchAll(PDO::FETCH_ASSOC) : [])],
    $result instanceof mysqli_result => $result->fetch_all(),
    default => $result,
};
$execute = static function ($statement, string $sql, int $number) use ($rowsOf, &$call) {
    $call = 'execute';
    $statement->execute(str_contains($sql, '?') ? [$number] : []);

    return $rowsOf($statement instanceof PDOStatement ? $statement : $statement->get_result());
};

[$seen, $kept] = [[], []];
foreach ($input['steps'] as [$way, $sql, $number]) {
    $call = $way;
    $step = function () use ($db, $way, $sql, $number, $rowsOf, $execute, &$kept) {
        [$plain, $some] = [str_replace('?', '7', $sql) ?: ';', $kept[$number % max(1, count($kept))] ?? null];

        return match ($way) {
            'query' => $rowsOf($db->query($plain)),
            'exec' => $db instanceof PDO && $db->getAttribute(PDO::ATTR_DRIVER_NAME) === 'pgsql'
                ? $db->exec($plain) : Client::run($db, $plain),
            'prepare' => $execute($db->prepare($sql ?: ';'), $sql, $number),
            'keep' => $execute(($kept[] = [$db->prepare($sql ?: ';'), $sql])[0], $sql, $number),
            'again' => $some ? $execute(...[...$some, $number]) : null,
            'free' => array_shift($kept) !== null,
        };
    };
    $seen[] = [Client::attempt($step), $call, $db instanceof PDO && $db->inTransaction()];
}

return $seen;
