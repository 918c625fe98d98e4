<?php

declare(strict_types=1);

namespace WindwalkerPool\Examples;

use PDO;
use Windwalker\Pool\AbstractPool;
use Windwalker\Pool\Driver\PdoConnection;

/** The examples' database: a SQLite file that lasts as long as the script, or the PostgreSQL at SHOP_DSN. */
final class Shop
{
    /** @var resource|null */
    private static $file = null;
    private static bool $isStocked = false;

    public static function open(): PDO
    {
        $pdo = new PDO(getenv('SHOP_DSN') ?: 'sqlite:' . stream_get_meta_data(self::$file ??= tmpfile())['uri']);
        if (!self::$isStocked) {
            $pdo->exec(
                "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY);
                CREATE TABLE IF NOT EXISTS stock (item TEXT PRIMARY KEY, amount INTEGER CHECK (amount >= 0));
                INSERT INTO stock VALUES ('apples', 12), ('pears', 3) ON CONFLICT DO NOTHING"
            );
            self::$isStocked = true;
        }

        return $pdo;
    }

    public static function amountOf(string $item, PdoConnection $db): int
    {
        $query = $db->get()->prepare('SELECT amount FROM stock WHERE item = ?');
        $query->execute([$item]);

        return (int) $query->fetchColumn();
    }

    public static function report(string $event, AbstractPool $pool): void
    {
        printf("%-62s [%d idle of %d]\n", $event, count($pool), $pool->totalCount());
    }
}
