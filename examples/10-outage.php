<?php

// An outage, second by second. The database is away for three seconds, under 50 requests a second.

declare(strict_types=1);

use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Exception\PoolUnavailableException;
use WindwalkerPool\Examples\Shop;

require __DIR__ . '/bootstrap.php';

const ROW = "%6s  %-8s  %6s  %15s  %15s  %s\n";

// SQLite cannot go away, so this class plays a server that can.
$server = new class (Shop::open(...)) extends PdoConnection {
    public static bool $isUp = true;

    public function ping(): bool
    {
        return self::$isUp && parent::ping();
    }
};
$open = static fn (): PDO => $server::$isUp ? Shop::open() : throw new PDOException('Connection refused');
$pool = $server::pool($open, ['ping_after' => 0]);

printf(ROW, 'Second', 'Database', 'Served', 'Failed connects', 'Refused at once', 'Breaker');
foreach ([1 => true, false, false, false, true, true] as $second => $server::$isUp) {
    [$served, $failed, $refused] = [0, 0, 0];
    for ($request = 0; $request < 50; $request++, usleep(20_000)) {
        try {
            $pool->withConnection(static fn (PdoConnection $db): int => Shop::amountOf('apples', $db));
            $served++;
        } catch (PoolUnavailableException) {
            $refused++;
        } catch (PDOException) {
            $failed++;
        }
    }
    $breaker = $pool->stats()->breakerOpen ? 'open' : 'closed';
    printf(ROW, $second, $server::$isUp ? 'up' : 'down', $served, $failed, $refused, $breaker);
}

echo "The 150 requests of the outage cost the database {$pool->stats()->createFailures} connects.\n";
