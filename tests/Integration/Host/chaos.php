<?php

// Kills and stops forked workers at random while they compete for places, and prints what it saw.
// Arguments: an empty folder, the limit, the number of kills.

declare(strict_types=1);

use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Host;
use Windwalker\Pool\Stack\PhpStack;
use WindwalkerPool\Tests\Integration\Host\Journal;
use WindwalkerPool\Tests\Support\FakeConnection;

require dirname(__DIR__, 2) . '/autoload.php';

[$folder, $limit, $kills] = [$argv[1], (int) $argv[2], (int) $argv[3]];
ini_set('windwalker_pool.host_dir', "$folder/state");
ini_set('error_log', '/dev/null');
$journal = new Journal("$folder/journal");

$newPool = static function (float $waitTimeout) use ($journal, $limit): ConnectionPool {
    $options = ['name' => 'main', 'hostMaxSize' => $limit, 'maxSize' => $limit + 1, 'minSize' => 0];
    $pool = new ConnectionPool($options + compact('waitTimeout'), new PhpStack());
    $pool->setConnectionBuilder(static function () use ($journal): FakeConnection {
        $journal->opened();
        $connection = new FakeConnection();
        $connection->before['disconnect'] = $journal->closing(...);

        return $connection;
    });

    return $pool;
};

// Half of the workers use the parent's pool, as in a server that forks after it has booted.
$inherited = $newPool(0.02);
$spawn = static function () use ($newPool, $inherited, $journal): int {
    $parent = getmypid();
    if ($child = pcntl_fork()) {
        return $child > 0 ? $child : throw new RuntimeException('The fork failed');
    }
    $journal->born();
    $pool = random_int(0, 1) ? $inherited : $newPool(0.02);
    while (posix_getppid() === $parent) {
        $held = [];
        try {
            do {
                $held[] = $pool->getConnection();
            } while (count($held) < 2 && random_int(0, 9) === 0);
        } catch (WaitTimeoutException) {
            // Stopped workers may hold every place.
        }
        usleep(random_int(0, 300));
        array_map(random_int(0, 3) ? $pool->release(...) : $pool->dropConnection(...), $held);
    }
    exit;
};

$counters = static function (): array {
    [$stats] = Host::stats();

    return [$stats->borrows, $stats->created, $stats->waits, $stats->waitSeconds, $stats->timeouts, ...$stats->dropped];
};
$seen = ['kills' => 0, 'stops' => 0, 'crashes' => 0, 'falls' => 0];
$kill = static function (int $worker) use ($journal, &$seen): void {
    $journal->writeOff($worker);
    posix_kill($worker, SIGKILL);
    pcntl_waitpid($worker, $status);
    $seen['crashes'] += (int) (pcntl_wtermsig($status) !== SIGKILL);
};

[$workers, $stopped, $last] = [array_map($spawn, range(1, 3 * $limit)), [], $counters()];
try {
    while ($seen['kills'] < $kills) {
        usleep(random_int(0, 4_000));
        $index = array_rand($workers);
        if ($seen['stops'] <= $seen['kills']) {
            posix_kill($stopped[] = $workers[$index], SIGSTOP);
            count($stopped) > 3 && posix_kill(array_shift($stopped), SIGCONT);
            $seen['stops']++;
        } else {
            $kill($workers[$index]);
            $stopped = array_diff($stopped, [$workers[$index]]);
            $workers[$index] = $spawn();
            $seen['kills']++;
        }
        [$before, $last] = [$last, $counters()];
        $hasFallen = static fn ($count, $name) => ($last[$name] ?? 0) < $count;
        $seen['falls'] += count(array_filter($before, $hasFallen, ARRAY_FILTER_USE_BOTH));
    }

    // The survivors go on, so a place that one of them has lost would be missed here.
    array_map(static fn (int $worker) => posix_kill($worker, SIGCONT), $stopped);
    [$pool, $held, $deadline] = [$newPool(20), [], time() + 20];
    while (count($held) < $limit && time() < $deadline) {
        try {
            $held[] = $pool->getConnection();
        } catch (WaitTimeoutException) {
            // A worker that holds the last place may be waiting for a second, until it times out.
            usleep(1_000);
        }
    }
} finally {
    array_map($kill, $workers);
}

echo json_encode($seen + ['places' => Host::stats()[0]->borrowed] + $journal->replay());
