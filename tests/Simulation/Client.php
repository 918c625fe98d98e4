<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use Amp\CancelledException;
use DomainException;
use FiberError;
use Swoole\Coroutine\CanceledException;
use Throwable;
use WeakReference;
use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Exception\ConnectionPoolException;
use Windwalker\Pool\Exception\PoolUnavailableException;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Lease;

/** One task's random uses of the pool, and its judgement of how each one ends. */
final class Client
{
    public const BORROWS = ['release', 'release', 'pool release', 'expire', 'drop', 'leak', 'with', 'throw', 'lease'];
    public const CHORES = ['init', 'maintain', 'maintain', 'close', 'retireAll', 'stats', 'count', 'resize', 'create'];

    public int $task = 0;
    public bool $isDone = false;
    public bool $isCancelled = false;
    /** 'borrowing' until it has a connection, 'holding', 'calling' in any other call, or else ''. */
    public string $state = '';
    /** Whether the pool could have been exhausted at some moment of its present call. */
    public bool $sawExhaustion = false;
    /** Whether a connection was built in its present call. */
    public bool $hasBuilt = false;
    private int $depth = 0;

    public function __construct(private Simulation $simulation)
    {
    }

    public function work(): void
    {
        $this->task = $this->simulation->loop->currentTask();
        foreach (range(1, 5) as $_) {
            $choices = $this->simulation->chance(75) ? self::BORROWS : self::CHORES;
            $this->act($this->simulation->chance(1) ? 'shutdown' : $this->simulation->pick(...$choices));
        }
        $this->isDone = true;
    }

    /** Faults and refusals end it quietly, if they are this task's and have a reason. */
    public function act(string $choice): void
    {
        [$server, $outerState] = [$this->simulation->server, $this->state];
        $this->state = in_array($choice, self::BORROWS, true) ? 'borrowing' : 'calling';
        $this->depth++;
        $this->hasBuilt = false;
        $this->sawExhaustion = $this->simulation->couldBeExhausted();
        try {
            $this->simulation->pool && $this->perform($choice, $this->simulation->pool);
        } catch (ConnectionPoolException | DomainException | FiberError | CancelledException | CanceledException $e) {
            $server->trace[] = 'threw ' . $e::class;
            $this->judge($e);
        } finally {
            $this->depth--;
            $this->state = $outerState;
        }
        if ($this->depth === 0) {
            $server->expect(!$this->isCancelled, "a cancellation was swallowed in $choice");
            $this->isCancelled = false;
        }
    }

    private function perform(string $choice, ConnectionPool $pool): void
    {
        $simulation = $this->simulation;
        match ($choice) {
            'init', 'maintain', 'close', 'retireAll', 'stats', 'count' => $pool->$choice(),
            'resize' => $simulation->resize(),
            'create' => [$simulation->server->limit++, $pool->createConnection()],
            'shutdown' => [
                $simulation->isShutDown = true,
                $pool->shutdown($simulation->pick(0, 2) * $simulation->loop->unit()),
            ],
            'with' => $pool->withConnection($this->hold(...)),
            'throw' => $pool->withConnection(fn ($it) => [$this->hold($it), throw new Fault($this->task)]),
            'lease' => $this->lease($simulation->chance(30) ? Lease::tryFrom($pool) : Lease::from($pool)),
            default => $this->borrow($choice, $pool),
        };
    }

    private function borrow(string $ending, ConnectionPool $pool): void
    {
        // However this ends, a connection that was not given back is destroyed, and so reclaimed.
        $connection = $pool->getConnection();
        $leak = fn () => $this->simulation->leaked[] = WeakReference::create($connection->session);
        try {
            $this->hold($connection);
            // An override may throw before it has dropped anything.
            $ending === 'drop' && $pool->dropConnection($connection);
        } catch (Throwable $error) {
            $leak();
            throw $error;
        }
        $ending === 'expire' && $connection->expire();
        match ($ending) {
            'leak' => $leak(),
            'drop' => null,
            'pool release' => $pool->release($connection),
            default => $connection->release(),
        };
    }

    private function lease(?Lease $lease): void
    {
        $lease && $this->hold($lease->connection());
        $this->simulation->chance(70) && $lease?->{$this->simulation->pick('release', 'drop')}();
    }

    private function hold(SimulatedConnection $connection): void
    {
        // A borrow that was under way at a fork can end in an override, after the pool's last word.
        $isOwn = $connection->session->isOwn() || $this->simulation->overrides('getConnection');
        $this->simulation->server->expect($isOwn, "the parent's connection was lent");
        $this->state = 'holding';
        try {
            $query = fn () => [$this->simulation->reach('callback'), $this->simulation->pause()];
            $connection->session->use('query', $query);
        } finally {
            $this->state = 'calling';
        }
    }

    private function judge(Throwable $error): void
    {
        [$simulation, $server] = [$this->simulation, $this->simulation->server];
        for ($cause = $error; $cause && !$error instanceof PoolUnavailableException; $cause = $cause->getPrevious()) {
            if ($cause instanceof CancelledException || $cause instanceof CanceledException) {
                $server->expect($this->isCancelled, 'a cancellation reached another task');
                $this->depth > 1 && throw $cause;
                $this->isCancelled = false;

                return;
            }
        }
        if ($error instanceof Fault) {
            $isOwn = $error->task === $this->task || !$simulation->isClient($error->task);
            $server->expect($isOwn, 'an exception reached another task');
        } elseif ($error instanceof ConnectionPoolException && $simulation->pool) {
            $server->expect($this->hasReason($error), "rule 4: refused for no reason: {$error->getMessage()}");
        }
    }

    private function hasReason(ConnectionPoolException $error): bool
    {
        [$simulation, $options] = [$this->simulation, $this->simulation->pool->options];
        $says = static fn (string $words) => str_contains($error->getMessage(), $words);

        return match (true) {
            $error instanceof PoolUnavailableException => $options->breakerThreshold > 0,
            $says('cancelled') || $says('lease has ended') => $simulation->isChild,
            $says('driver') => $options->driverTimeout > 0,
            $error instanceof WaitTimeoutException => $options->waitTimeout > 0 || $this->state === 'calling',
            $says('shut down') => $simulation->isShutDown,
            $says('Waiting Consumer') => $options->maxWait > 0,
            $says('No connection') => $simulation->setup->stack === 'cannot wait' && $this->sawExhaustion,
            $says('nested') => $this->depth > 1,
            default => false,
        };
    }
}
