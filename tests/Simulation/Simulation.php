<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use Closure;
use FiberError;
use Random\Engine\Mt19937;
use Random\Randomizer;
use ReflectionMethod;
use WeakReference;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Lease;

/**
 * Tasks do random work on one pool, and a fake server checks the four rules:
 *
 * 1. At most maxSize connections are open, opening or closing.
 * 2. A connection has at most one user.
 * 3. No exception loses a slot, or counts one twice.
 * 4. No caller waits, or is refused, while it could be served.
 *
 * Each place where the pool calls userland is a named point, at which a test can make anything happen.
 */
final class Simulation
{
    public const POINTS = [
        'builder', 'isConnected', 'connect', 'onConnect', 'callback', 'ping', 'reset', 'onReset', 'disconnect',
        'logger', 'error handler', 'destructor', 'stack', 'connection override', 'pool override',
    ];

    public readonly FakeServer $server;
    public readonly Setup $setup;
    public ?ConnectionPool $pool = null;
    /** Called with each point that a task reaches. */
    public ?Closure $atPoint = null;
    public int $cancelChance = 0;
    public bool $isShutDown = false;
    public bool $isChild = false;
    /** @var list<WeakReference<Session>> Sessions that were let go unreleased, and may outlive that. */
    public array $leaked = [];
    /** Slots that paused tasks have in hand, beyond one for each client. */
    private int $extraSlots = 0;
    private Randomizer $random;
    /** @var list<Client> */
    private array $clients = [];
    private int $pausedAtPoints = 0;
    private int $reentries = 0;
    private bool $hasGrown = false;

    public function __construct(int $seed, public readonly Loop $loop, string $stack, private bool $hasOutages = false)
    {
        $this->random = new Randomizer(new Mt19937($seed));
        $this->server = new FakeServer();
        $this->setup = new Setup($this, $stack);
        $this->pool = $this->setup->pool($hasOutages);
        $this->pool->setConnectionBuilder($this->build(...));
        $this->server->limit = $this->pool->options->maxSize;
    }

    /**
     * Runs simulations that share a loop side by side. Returns the violations of each.
     *
     * @param array<self> $all
     */
    public static function run(array $all): array
    {
        $each = static fn (string $method) => static fn () => array_map(static fn ($one) => $one->$method(), $all);
        // A leak inside the handler itself does not reach the handler.
        $level = error_reporting(error_reporting() & ~E_USER_WARNING);
        set_error_handler(static fn () => reset($all)->reach('error handler'), E_USER_WARNING);
        reset($all)->loop->run($each('start'), $each('afterStep'));
        reset($all)->loop->run($each('finish'), static fn () => null);
        restore_error_handler();
        error_reporting($level);

        return array_map(static fn ($one) => array_values(array_unique($one->server->violations)), $all);
    }

    /** Makes each point suspend, throw, re-enter the pool or fork, at random. */
    public function plantFaults(bool $mayFork): static
    {
        [$suspends, $throws, $reenters] = [$this->pick(0, 20, 60), $this->pick(0, 3, 15), $this->pick(0, 0, 0, 2)];
        $this->cancelChance = $this->loop->canCancel() ? $this->pick(0, 0, 5) : 0;
        $this->atPoint = function (string $point) use ($suspends, $throws, $reenters, &$mayFork): void {
            $this->chance($suspends) && $this->pauseAt($point);
            $this->chance($reenters) && $this->reenter();
            if ($mayFork && $this->chance(3) && !$this->isBeforeBuilder($point) && !$this->hidesWaiter()) {
                $mayFork = false;
                $this->fork();
            }
            $this->chance($throws) && throw new Fault($this->loop->currentTask());
        };

        return $this;
    }

    public function reach(string $point): void
    {
        foreach ($this->couldBeExhausted() ? $this->clients : [] as $client) {
            $client->sawExhaustion = true;
        }
        $this->loop->currentTask() && $this->atPoint?->__invoke($point);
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
        $this->loop->sleep($this->pick(0, 1, 1, 2) * $this->loop->unit());
    }

    public function pauseAt(string $point): void
    {
        $this->pausedAtPoints++;
        // The pool has tasks of its own, and a borrower may close an old connection while its new one is in the stack.
        $client = $this->clientOf($this->loop->currentTask());
        $hasTwo = $client?->state === 'borrowing' && $client->hasBuilt && $point === 'disconnect';
        $this->extraSlots += $isExtra = (int) (!$client || $hasTwo);
        try {
            $this->pause();
        } catch (FiberError $error) {
            // Before PHP 8.4 no destructor may suspend. A stack that refused every push there could wake nobody.
            $point === 'stack' || throw $error;
        } finally {
            $this->pausedAtPoints--;
            $this->extraSlots -= $isExtra;
        }
    }

    /** Uses the pool from inside one of its own calls. A borrow may be waiting for that very call. */
    public function reenter(): void
    {
        $client = $this->clientOf($this->loop->currentTask());
        if ($client && $this->pool && $this->reentries++ < 3) {
            $this->pool->options->waitTimeout = 3 * $this->loop->unit();
            array_map($client->act(...), ['stats', 'release', 'maintain', 'drop', 'init', 'close', 'retireAll']);
        }
    }

    public function resize(): void
    {
        if ($this->setup->stack !== 'cannot wait') {
            $size = $this->pick(1, 2, 3);
            $this->server->limit += max(0, $size - $this->pool->options->maxSize);
            // Until maintain() has got as far as the waiters, nothing says that it has grown.
            $this->hasGrown = true;
            $this->pool->options->maxSize = $size;
            $this->pool->maintain();
        }
    }

    public function isClient(int $task): bool
    {
        return $this->clientOf($task) !== null;
    }

    /** Whether other callers, or calls of the pool's, could have all the slots. */
    public function couldBeExhausted(): bool
    {
        $others = count(array_filter($this->clients, static fn (Client $client) => $client->state !== '')) - 1;

        $leaked = count(array_filter($this->leaked, static fn (WeakReference $it) => $it->get()?->isOpen));
        $busy = $others + $leaked + $this->reentries + $this->extraSlots;

        return $busy >= ($this->pool?->options->maxSize ?? 0) || $this->isChild;
    }

    public function overrides(string $method): bool
    {
        return (new ReflectionMethod($this->pool, $method))->isUserDefined();
    }

    private function clientOf(int $task): ?Client
    {
        return current(array_filter($this->clients, static fn (Client $client) => $client->task === $task)) ?: null;
    }

    private function build(): SimulatedConnection
    {
        $session = $this->server->accept();
        ($client = $this->clientOf($this->loop->currentTask())) && $client->hasBuilt = true;
        $this->reach('builder');
        $connection = new ($this->setup->connectionClass)($this, $session);
        $connection->hook = fn () => $this->reach('connection override');

        return $connection;
    }

    /** No pool can tell whose the socket is if an override of create() is on its way to the builder. */
    private function isBeforeBuilder(string $point): bool
    {
        $isInCreate = $point === 'pool override' && in_array('create', array_column(debug_backtrace(), 'function'));

        return $isInCreate || ($this->pausedAtPoints + $this->reentries > 0 && $this->overrides('create'));
    }

    /** A paused task could begin to wait in a stack from scratch after that has forgotten its parent's. */
    private function hidesWaiter(): bool
    {
        return $this->setup->scratchStack && $this->pausedAtPoints > 0;
    }

    /** The child goes on with the same tasks, and says what it found by its exit status. */
    private function fork(): void
    {
        if (pcntl_fork() > 0) {
            pcntl_wait($status);
            $this->server->expect($status === SIGKILL, 'a forked child broke a rule');
        } else {
            [$this->isChild, $this->server->open] = [true, 0];
            $this->setup->scratchStack?->forgetWaiters();
        }
    }

    private function start(): void
    {
        foreach (range(1, 6) as $_) {
            $this->loop->spawn(($this->clients[] = new Client($this))->work(...));
        }
    }

    private function afterStep(): void
    {
        $this->hasOutages && $this->chance(5) && $this->server->isDown = !$this->server->isDown;
        $client = $this->pick(...$this->clients);
        if ($this->chance($this->cancelChance) && $client->state !== '' && !$client->isCancelled && !$this->isChild) {
            $client->isCancelled = true;
            $this->loop->cancel($client->task);
        }
        if ($this->loop instanceof FiberLoop && $this->loop->scheduler->isQuiet() && $this->pool) {
            $this->checkWaiters();
        }
    }

    /** Only time can pass now, and nothing is half done: whoever waits, waits for a holder. */
    private function checkWaiters(): void
    {
        $states = array_count_values(array_column($this->clients, 'state'));
        if ($this->pausedAtPoints + $this->reentries > 0 || $this->hasOutages || $this->isChild || $this->hasGrown) {
            return;
        }
        $isServed = !isset($states['borrowing']) || ($states['holding'] ?? 0) >= $this->pool->options->maxSize;
        $this->server->expect($isServed, 'rule 4: a waiter could be served');
    }

    private function finish(): void
    {
        [$this->atPoint, $this->server->isDown] = [null, false];
        $stranded = count(array_filter($this->clients, static fn (Client $client) => !$client->isDone));
        $this->server->expect($stranded === 0 || $this->isChild, "rule 4: $stranded tasks never woke");
        $this->loop->spawn(function (): void {
            $this->pool && !$this->server->violations && $this->checkSlots();
            if ($this->isChild) {
                array_map(static fn ($violation) => print "child: $violation\n", $this->server->violations);
                posix_kill(getmypid(), $this->server->violations ? SIGTERM : SIGKILL);
            }
        });
    }

    private function checkSlots(): void
    {
        // An override may have thrown before the pool heard of the shutdown.
        $this->isShutDown ? $this->pool->shutdown(10 * $this->loop->unit()) : $this->pool->retireAll();
        $stats = $this->pool->stats();
        $this->server->expect([$this->server->open, $stats->total] === [0, 0], 'rule 3: a slot was lost');
        $this->server->limit = $size = $this->isShutDown ? 0 : $this->pool->options->maxSize;
        for ($leases = []; count($leases) < $size; $leases[] = Lease::tryFrom($this->pool)) {
            $this->server->expect(!in_array(null, $leases, true), 'rule 3: a slot cannot be used');
        }
        $this->server->expect($this->server->open === $size, 'rule 3: a slot cannot be used');
        $this->server->expect(Lease::tryFrom($this->pool) === null, 'rule 1: a slot too many');
        array_map(static fn (?Lease $lease) => $lease?->drop(), $leases);
    }
}
