<?php

// What is timed. This file is loaded twice, once with each pool's namespace written into it, so
// that both run the very same code. Each workload sets up, and returns a closure that does $n rounds.

declare(strict_types=1);

namespace WindwalkerPool\Benches\Native;

use Closure;
use DomainException;
use PDO;
use Revolt\EventLoop;
use Swoole\Coroutine;
use Throwable;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Driver\PdoConnection;
use Windwalker\Pool\Enum\Heartbeat;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack;

function pool(
    Stack\StackInterface $stack,
    array $options = [],
    string $connection = PlainConnection::class,
    string $class = ConnectionPool::class,
): ConnectionPool {
    $pool = new $class(new PoolOptions(...$options + ['maxSize' => 10]), $stack);
    $pool->setConnectionBuilder(static fn (): object => new $connection());
    $pool->init();

    return $pool;
}

function borrowing(ConnectionPool $pool): Closure
{
    return static function (int $n) use ($pool): void {
        for ($i = 0; $i < $n; $i++) {
            $pool->getConnection()->release();
        }
    };
}

function withConnection(ConnectionPool $pool): Closure
{
    $work = static fn (object $connection): bool => true;
    if (method_exists($pool, 'withConnection')) {
        return static function (int $n) use ($pool, $work): void {
            for ($i = 0; $i < $n; $i++) {
                $pool->withConnection($work);
            }
        };
    }

    return static function (int $n) use ($pool, $work): void {
        for ($i = 0; $i < $n; $i++) {
            $connection = $pool->getConnection();
            try {
                $connection->isConnected() || $connection->connect();
                $work($connection);
                $connection->release();
            } catch (Throwable $error) {
                $pool->dropConnection($connection);
                throw $error;
            }
        }
    };
}

function requests(int $n): void
{
    for ($i = 0; $i < $n; $i++) {
        $pool = new ConnectionPool(new PoolOptions(maxSize: 4), new Stack\PhpStack());
        $pool->setConnectionBuilder(static fn (): object => new PlainConnection());
        $pool->getConnection()->release();
        // Under Swoole the original's destructor skips this.
        $pool->close();
    }
}

/**
 * 200 coroutines share the connections, and yield once while they hold one.
 *
 * @param array<string, mixed> $options
 */
function contending(int $n, ?array &$waits = null, array $options = []): void
{
    $pool = pool(new Stack\SwooleStack(10), $options);
    $group = new Coroutine\WaitGroup();
    for ($task = 0; $task < 200; $task++) {
        $group->add();
        Coroutine::create(static function () use ($pool, $n, $group, &$waits): void {
            $id = Coroutine::getCid();
            $resume = static fn (): bool => Coroutine::resume($id);
            for ($i = 0; $i < $n; $i += 200) {
                $asked = hrtime(true);
                $connection = $pool->getConnection();
                $waits === null || $waits[] = hrtime(true) - $asked;
                \Swoole\Event::defer($resume);
                Coroutine::yield();
                $connection->release();
            }
            $group->done();
        });
    }
    $group->wait();
}

/** `withConnection()`, or what a user of the original writes in its place. */
function lender(ConnectionPool $pool): Closure
{
    if (method_exists($pool, 'withConnection')) {
        return $pool->withConnection(...);
    }

    return static function (Closure $work) use ($pool): void {
        $connection = $pool->getConnection();
        try {
            $connection->isConnected() || $connection->connect();
            $work($connection);
            $connection->release();
        } catch (Throwable $error) {
            $pool->dropConnection($connection);
            throw $error;
        }
    };
}

/** As `contending()`, through `withConnection()`. */
function contendingCallbacks(int $n, int $size): void
{
    $lend = lender(pool(new Stack\SwooleStack(10), ['maxSize' => $size]));
    $group = new Coroutine\WaitGroup();
    for ($task = 0; $task < 200; $task++) {
        $group->add();
        Coroutine::create(static function () use ($lend, $n, $group): void {
            $id = Coroutine::getCid();
            $resume = static fn (): bool => Coroutine::resume($id);
            $work = static function () use ($resume): void {
                \Swoole\Event::defer($resume);
                Coroutine::yield();
            };
            for ($i = 0; $i < $n; $i += 200) {
                $lend($work);
            }
            $group->done();
        });
    }
    $group->wait();
}

/** 40 clients share two connections. Each request waits 10 ms for a query, and then computes for 3 ms. */
function workingAfterQueries(int $n): void
{
    $lend = lender(pool(new Stack\SwooleStack(2), ['maxSize' => 2]));
    $group = new Coroutine\WaitGroup();
    for ($client = 0; $client < 40; $client++) {
        $group->add();
        Coroutine::create(static function () use ($lend, $n, $group): void {
            for ($i = 0; $i < $n; $i += 40) {
                $lend(static fn (): bool => Coroutine::sleep(0.01));
                for ($end = hrtime(true) + 3_000_000; hrtime(true) < $end;) {
                    continue;
                }
            }
            $group->done();
        });
    }
    $group->wait();
}

/**
 * The same as `contending()` on Revolt's Fibers.
 *
 * @param array<string, mixed> $options
 */
function contendingFibers(int $n, array $options = []): void
{
    [$pool, $main, $running] = [pool(new Stack\FiberStack(), $options), EventLoop::getSuspension(), 200];
    for ($task = 0; $task < 200; $task++) {
        EventLoop::queue(static function () use ($pool, $n, $main, &$running): void {
            $suspension = EventLoop::getSuspension();
            $resume = $suspension->resume(...);
            for ($i = 0; $i < $n; $i += 200) {
                $connection = $pool->getConnection();
                EventLoop::defer($resume);
                $suspension->suspend();
                $connection->release();
            }
            --$running || $main->resume();
        });
    }
    $main->suspend();
}

function querying(string $dsn): Closure
{
    $pool = new ConnectionPool(new PoolOptions(), new Stack\PhpStack());
    $pool->setConnectionBuilder(static fn (): object => new QueryConnection($dsn));
    $connection = $pool->getConnection();
    $connection->connect()->exec(
        "CREATE TEMPORARY TABLE users (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO users VALUES (1, 'Ada')"
    );
    $connection->release();

    return static function (int $n) use ($pool): void {
        for ($i = 0; $i < $n; $i++) {
            $connection = $pool->getConnection();
            $connection->pdo->query('SELECT name FROM users WHERE id = 1')->fetch(PDO::FETCH_NUM);
            $connection->release();
        }
    };
}

function readyMade(string $dsn): ConnectionPool
{
    return PdoConnection::pool(static fn (): PDO => new PDO($dsn));
}

/** What each PHP-FPM request does before its first query. */
function makingPools(int $n): void
{
    $open = static fn (): PDO => new PDO('sqlite::memory:');
    for ($i = 0; $i < $n; $i++) {
        PdoConnection::pool($open, ['maxSize' => 4, 'waitTimeout' => 5]);
    }
}

function borrowingHandles(ConnectionPool $pool): Closure
{
    return static function (int $n) use ($pool): void {
        for ($i = 0; $i < $n; $i++) {
            $connection = $pool->getConnection();
            $connection->get();
            $connection->release();
        }
    };
}

/** Requests of one query each. If `$fails`, every tenth throws after its query. */
function serving(ConnectionPool $pool, bool $fails): Closure
{
    return static function (int $n) use ($pool, $fails): void {
        for ($i = 0; $i < $n; $i++) {
            try {
                $pool->withConnection(static function (PdoConnection $db) use ($i, $fails): void {
                    $db->get()->query('SELECT 1')->fetchColumn();
                    if ($fails && $i % 10 === 0) {
                        throw new DomainException('Out of stock');
                    }
                });
            } catch (DomainException) {
                continue;
            }
        }
    };
}

function workload(string $name, string $dsn = 'sqlite::memory:'): Closure
{
    return match ($name) {
        'single' => borrowing(pool(new Stack\SingleStack(), ['maxSize' => 1])),
        'php' => borrowing(pool(new Stack\PhpStack())),
        'swoole' => borrowing(pool(new Stack\SwooleStack())),
        'fiber' => borrowing(pool(new Stack\FiberStack(new Stack\RevoltScheduler()))),
        'large' => borrowing(pool(new Stack\PhpStack(), ['maxSize' => 100_000])),
        'limited' => borrowing(pool(new Stack\PhpStack(), ['maxLifetime' => 3600, 'maxUses' => 1 << 40])),
        'host' => borrowing(pool(new Stack\PhpStack(), ['name' => 'bench', 'hostMaxSize' => 10])),
        'lazy' => borrowing(pool(new Stack\PhpStack(), ['heartbeat' => Heartbeat::LAZY])),
        'with' => withConnection(pool(new Stack\PhpStack())),
        'getter' => borrowing(pool(new Stack\PhpStack(), connection: GetterConnection::class)),
        'subclass' => borrowing(pool(new Stack\PhpStack(), class: ReleasingPool::class)),
        'scratch' => borrowing(pool(new ScratchStack(), connection: ScratchConnection::class)),
        'contended' => contending(...),
        'impatient' => static fn (int $n) => contending($n, options: ['waitTimeout' => 30]),
        'narrow' => static fn (int $n) => contending($n, options: ['maxSize' => 1]),
        'callbacks' => static fn (int $n) => contendingCallbacks($n, 10),
        'narrow callbacks' => static fn (int $n) => contendingCallbacks($n, 1),
        'working' => workingAfterQueries(...),
        'making' => makingPools(...),
        'fibers' => contendingFibers(...),
        'impatient fibers' => static fn (int $n) => contendingFibers($n, ['waitTimeout' => 30]),
        'request' => requests(...),
        'query' => querying($dsn),
        'ready' => borrowingHandles(readyMade($dsn)),
        'serving' => serving(readyMade($dsn), false),
        'failing' => serving(readyMade($dsn), true),
    };
}
