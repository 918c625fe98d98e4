<?php

declare(strict_types=1);

namespace WindwalkerPool\Examples;

use PDO;
use Windwalker\Pool\AbstractPool;

/** The SQLite database that the examples use. It lasts as long as the script. */
final class Shop
{
    /** @var resource|null */
    private static $file = null;

    public static function connection(): PdoConnection
    {
        $isNew = self::$file === null;
        $dsn = 'sqlite:' . stream_get_meta_data(self::$file ??= tmpfile())['uri'];
        if ($isNew) {
            (new PDO($dsn))->exec(
                "CREATE TABLE stock (item TEXT PRIMARY KEY, amount INTEGER CHECK (amount >= 0));
                INSERT INTO stock VALUES ('apples', 12), ('pears', 3)"
            );
        }

        return new PdoConnection($dsn);
    }

    public static function amountOf(string $item, PdoConnection $connection): int
    {
        $query = $connection->pdo()->prepare('SELECT amount FROM stock WHERE item = ?');
        $query->execute([$item]);

        return (int) $query->fetchColumn();
    }

    public static function report(string $event, AbstractPool $pool): void
    {
        printf("%-62s [%d idle of %d]\n", $event, count($pool), $pool->totalCount());
    }
}
