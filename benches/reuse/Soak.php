<?php

declare(strict_types=1);

namespace WindwalkerPool\Benches\Reuse;

use PDO;
use WindwalkerPool\Tests\Integration\Servers\Database;
use WindwalkerPool\Tests\Integration\Servers\MariaDb;

/** One worker, serving many users for a long time. */
final class Soak
{
    private const USERS = 1_000;

    public function __construct(private MariaDb $server)
    {
    }

    public function result(): string
    {
        $admin = new PDO($this->server->address());
        $requests = [];
        foreach (range(1, self::USERS) as $user) {
            $admin->exec("CREATE USER user$user@'127.0.0.1' IDENTIFIED BY '" . Database::PASSWORD . "'");
            $request = ['dsn' => "mysql:host=127.0.0.1;port={$this->server->port}", 'user' => "user$user"];
            array_push($requests, ...array_fill(0, 10, $request + ['sql' => 'SELECT 1']));
        }
        [$site, $served, $readings] = [new Site(true, 1), 0, []];
        foreach (range(1, 10) as $round) {
            $served += count($answers = $site->load($requests, 2));
            $worker = "/proc/{$answers[0][2]}";
            preg_match('/RssAnon:\s+(\d+)/', file_get_contents("$worker/status"), $memory);
            $readings[] = number_format((int) $memory[1]) . ' KB and ' . count(glob("$worker/fd/*")) . ' descriptors';
        }

        return sprintf(
            'One worker served %s requests of %s users. It had %s after the first tenth, and %s at the end.',
            number_format($served),
            number_format(self::USERS),
            $readings[0],
            end($readings),
        );
    }
}
