<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Closure;
use DomainException;
use Fiber;
use Random\Engine\Mt19937;
use Random\Randomizer;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Enum\Heartbeat;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\StackInterface;

/**
 * Fibers do random work on one pool, and the four rules are checked after every step:
 *
 * 1. At most maxSize connections are open, opening or closing.
 * 2. A connection has at most one user.
 * 3. No exception loses a slot, or counts one twice.
 * 4. No caller waits while it could be served.
 *
 * Each place where the pool calls userland is a named point, at which a test can make anything happen.
 */
final class Simulation
{
    public const POINTS = [
        'builder', 'connect', 'ping', 'reset', 'disconnect', 'logger', 'error handler', 'destructor',
        'custom stack', 'connection override', 'pool override',
    ];

    public readonly ManualScheduler $scheduler;
    public ?ConnectionPool $pool;
    /** Connections from the start of their build to the end of their disconnect. */
    public int $open = 0;
    public array $violations = [];
    /** Called with each point that a task reaches. */
    public ?Closure $atPoint = null;
    private Randomizer $random;
    private StackInterface $stack;
    private int $maxSize;
    private int $callsUnderWay = 0;
    private int $reentries = 0;

    public function __construct(int $seed, bool $customStack = false, bool $overrides = false, bool $logs = true)
    {
        $this->random = new Randomizer(new Mt19937($seed));
        $this->scheduler = new ManualScheduler($this->random);
        $this->stack = $customStack ? new SimulatedStack($this) : new FiberStack($this->scheduler);
        $options = new PoolOptions(
            maxSize: $this->maxSize = $this->pick(1, 1, 2, 3),
            minSize: $this->pick(0, 1, 3),
            maxWait: $this->pick(-1, -1, 3),
            maxUses: $this->pick(-1, 1, 3),
            waitTimeout: $this->pick(-1, -1, 2, 4),
            heartbeat: $this->pick(...Heartbeat::cases()),
            reclaimLeaks: true,
        );
        $logger = $logs ? new RecordingLogger(fn () => $this->reach('logger')) : null;
        $this->pool = new ($overrides ? HookedPool::class : ConnectionPool::class)($options, $this->stack, $logger);
        $this->pool->setConnectionBuilder($this->build(...));
        if ($overrides) {
            $this->pool->hook = fn () => $this->reach('pool override');
        }
    }

    /** Returns the violations. */
    public function run(bool $cancels = true): array
    {
        // A leak inside the handler itself does not reach the handler.
        $level = error_reporting(error_reporting() & ~E_USER_WARNING);
        set_error_handler(fn () => $this->reach('error handler'), E_USER_WARNING);
        foreach (range(1, 6) as $_) {
            $this->scheduler->spawn($this->work(...));
        }
        $stranded = $this->scheduler->run(function () use ($cancels) {
            $this->checkStep();
            $cancels && $this->disturb();
        });
        $this->expect($stranded === 0, "rule 4: $stranded tasks never woke");
        $this->atPoint = null;
        $this->pool && $this->checkEnd();
        restore_error_handler();
        error_reporting($level);

        return array_values(array_unique($this->violations));
    }

    public function reach(string $point): void
    {
        Fiber::getCurrent() && $this->atPoint?->__invoke($point);
    }

    public function expect(bool $holds, string $otherwise): void
    {
        $holds || $this->violations[] = $otherwise;
    }

    public function chance(int $percent): bool
    {
        return $this->random->getInt(1, 100) <= $percent;
    }

    public function pick(mixed ...$choices): mixed
    {
        return $choices[$this->random->getInt(0, count($choices) - 1)];
    }

    public function pause(): void
    {
        $this->scheduler->sleep($this->pick(0, 1, 1, 2));
    }

    /** One random use of the pool. Faults that a test planted, and refusals, end it quietly. */
    public function act(string ...$choices): void
    {
        $this->callsUnderWay++;
        try {
            match ($choice = $this->pick(...$choices)) {
                'with' => $this->pool?->withConnection($this->hold(...)),
                'init', 'maintain', 'close', 'retireAll', 'stats' => $this->pool?->$choice(),
                default => $this->borrow($choice),
            };
        } catch (ConnectionPoolException | DomainException | \FiberError) {
        } finally {
            $this->callsUnderWay--;
        }
    }

    /** Uses the pool from inside one of its own calls. A borrow may be waiting for that very call. */
    public function reenter(): void
    {
        if ($this->reentries++ > 2) {
            return;
        }
        $this->pool->options->waitTimeout = 3;
        $this->callsUnderWay++;
        try {
            array_map($this->act(...), ['stats', 'release', 'maintain', 'drop', 'init', 'close', 'retireAll']);
        } finally {
            $this->callsUnderWay--;
        }
    }

    private function work(): void
    {
        foreach (range(1, 5) as $_) {
            $this->chance(80)
                ? $this->act('release', 'release', 'expire', 'drop', 'leak', 'with')
                : $this->act('init', 'maintain', 'maintain', 'close', 'retireAll', 'stats');
        }
    }

    private function borrow(string $ending): void
    {
        $connection = $this->pool?->getConnection();
        if ($connection === null) {
            return;
        }
        // However this ends, a connection that was not given back is destroyed, and so reclaimed.
        $this->hold($connection);
        $ending === 'expire' && $connection->expire();
        match ($ending) {
            'leak' => null,
            'drop' => $this->pool?->dropConnection($connection),
            default => $connection->release(),
        };
    }

    private function hold(SimulatedConnection $connection): void
    {
        $this->expect(!$connection->inUse, 'rule 2: a connection was lent while in use');
        $this->expect(!$connection->isClosed, 'a closed connection was lent');
        $connection->inUse = true;
        $this->callsUnderWay--;
        try {
            $this->pause();
        } finally {
            $this->callsUnderWay++;
            $connection->inUse = false;
        }
    }

    private function build(): SimulatedConnection
    {
        $this->expect(++$this->open <= $this->maxSize, 'rule 1: too many connections');
        try {
            $this->reach('builder');

            return $connection = new SimulatedConnection($this);
        } finally {
            $this->open -= (int) !isset($connection);
        }
    }

    /** Cancels or destroys a waiter, which may just have been woken. */
    private function disturb(): void
    {
        if ($this->scheduler->parked && $this->chance(5)) {
            $id = $this->pick(...array_keys($this->scheduler->parked));
            $this->chance(70)
                ? $this->scheduler->interrupt($id, new DomainException())
                : $this->scheduler->destroy($id);
            $this->checkStep();
        }
    }

    private function checkStep(): void
    {
        if ($this->pool === null) {
            return;
        }
        $stats = $this->pool->stats();
        $this->expect($stats->total >= $this->open && $stats->total <= $this->maxSize, 'rule 3: a wrong total');
        // Whatever is free while somebody waits must be owed to a caller that is on its way.
        $free = $stats->idle + $this->maxSize - $stats->total;
        $isServed = $stats->waiting === 0 || $free <= $this->callsUnderWay - $stats->waiting;
        $this->expect($isServed || $this->stack instanceof SimulatedStack, 'rule 4: a waiter could be served');
    }

    private function checkEnd(): void
    {
        $this->scheduler->spawn(function () {
            $this->pool->maintain();
            $stats = $this->pool->stats();
            $this->expect([$stats->total, $stats->borrowed] === [$this->open, 0], 'rule 3: a slot was lost');
            if ($this->violations) {
                return;
            }
            $this->pool->options->waitTimeout = 1;
            $held = array_map(fn () => $this->pool->getConnection(), range(1, $this->maxSize));
            array_map($this->pool->dropConnection(...), $held);
            $this->expect($this->open === 0, 'rule 3: a connection was never closed');
        });
        $this->scheduler->run();
    }
}
