<?php

// Forks inside each call that the pool makes with a connection in hand. The child goes on with that
// call, and then uses the pool. Prints a line for whatever a child does with its parent's connection.

declare(strict_types=1);

use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Lease;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\SingleStack;
use WindwalkerPool\Tests\Support\ArrayStack;
use WindwalkerPool\Tests\Support\HookedPool;
use WindwalkerPool\Tests\Support\ManualScheduler;
use WindwalkerPool\Tests\Support\ResettableConnection;

require dirname(__DIR__) . '/autoload.php';

$borrow = static fn (ConnectionPool $pool) => $pool->withConnection(static fn ($it) => $it->query());
$fail = static fn (ConnectionPool $pool) => $pool->withConnection(static fn ($it) => throw $it->query());
$lease = static fn (string $end) => static function (ConnectionPool $pool) use ($end): void {
    $lease = Lease::from($pool);
    $lease->connection()->query();
    $end === 'unset' || $lease->$end();
};
$maintain = static fn (ConnectionPool $pool) => $pool->maintain();

// Options, the call that forks, and what leads to it.
$cases = [
    'a callback that returns' => [[], 'query', $borrow],
    'a callback that throws' => [[], 'query', $fail],
    'a callback that throws and is forgiven' => [['dropOnError' => false], 'query', $fail],
    'a last use' => [['maxUses' => 1], 'query', $borrow],
    'a lease that is released' => [[], 'query', $lease('release')],
    'a lease that is dropped' => [[], 'query', $lease('drop')],
    'a lease that is destroyed' => [[], 'query', $lease('unset')],
    'a connect' => [['onConnect' => static fn ($it) => $it->query()], 'connect', $borrow],
    'a reset' => [['dropOnError' => false, 'onReset' => static fn ($it) => $it->query()], 'reset', $fail],
    'a lazy ping' => [['heartbeat' => 'lazy'], 'ping', $borrow],
    'a heartbeat' => [['heartbeat' => 'intervals'], 'ping', $maintain],
    'the ping after an error' => [['dropOnError' => false], 'ping', $fail],
    'a disconnect' => [[], 'disconnect', static fn (ConnectionPool $pool) => $pool->close()],
];
$pools = [
    'SingleStack' => static fn (array $options) => new ConnectionPool(['maxSize' => 1] + $options, new SingleStack()),
    'FiberStack' => static fn (array $options) => new ConnectionPool($options, new FiberStack(new ManualScheduler())),
    'overridden' => static fn (array $options) => new HookedPool($options, new PhpStack(new SplStack())),
    'from scratch' => static fn (array $options) => new ConnectionPool($options, new ArrayStack()),
];

$connection = new class extends ResettableConnection {
    public static string $case;
    public static ?string $forksIn;
    public int $owner;

    public function query(): DomainException
    {
        $this->record('query');

        return new DomainException();
    }

    protected function record(string $method): void
    {
        echo $this->owner === getmypid() ? '' : self::$case . ": the child called $method()\n";
        if ($method === self::$forksIn) {
            self::$forksIn = null;
            if (pcntl_fork() > 0) {
                pcntl_wait($status);
                echo $status === SIGKILL ? '' : self::$case . ": the child ended with $status\n";
            } else {
                // What the child sees is no news of the parent's connection.
                $this->healthy = $GLOBALS['isHealthy'];
            }
        }
    }
};

$parent = getmypid();
foreach ($cases as $name => [$options, $call, $action]) {
    foreach ($pools as $kind => $make) {
        foreach ($call === 'ping' ? [true, false] : [true] as $isHealthy) {
            [$connection::$case, $connection::$forksIn] = ["$name, $kind", $call];
            $pool = $make($options + ['maxSize' => 2, 'reclaimLeaks' => true]);
            $pool->setConnectionBuilder(static function () use ($connection) {
                $built = new $connection();
                $built->owner = getmypid();

                return $built;
            });
            $pool->init();
            try {
                $action($pool);
            } catch (DomainException) {
            }
            echo $connection::$forksIn ? "$name, $kind: nothing forked\n" : '';
            $leases = array_map(static fn () => Lease::from($pool), range(1, $pool->options->maxSize));
            array_map(static fn (Lease $lease) => $lease->connection()->query(), $leases);
            echo Lease::tryFrom($pool) ? "$name, $kind: a slot too many\n" : '';
            unset($leases, $pool);
            getmypid() === $parent || posix_kill(getmypid(), SIGKILL);
        }
    }
}
