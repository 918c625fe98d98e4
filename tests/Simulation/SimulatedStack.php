<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\Exception\WaitTimeoutException;
use Windwalker\Pool\Stack\StackInterface;
use WindwalkerPool\Tests\Support\ManualScheduler;

/** A stack from scratch that blocks, and hands a pushed connection straight to its first waiter. */
final class SimulatedStack implements StackInterface
{
    private array $idle = [];
    private array $waiters = [];

    public function __construct(private Simulation $simulation, private ManualScheduler $scheduler)
    {
    }

    public function push(ConnectionInterface $connection): void
    {
        $this->simulation->reach('stack');
        $this->store($connection);
    }

    public function pop(?int $timeout = null): ConnectionInterface
    {
        $this->simulation->reach('stack');
        if ($this->idle) {
            return array_shift($this->idle);
        }
        // A pop that was not meant to wait has no time-out, and may have been beaten to its connection.
        $timeout ??= $this->simulation->pool?->options->waitTimeout;
        $scheduler = $this->scheduler;
        $task = $this->waiters[] = $scheduler->currentTask();
        $timer = $timeout <= 0 ? 0 : $scheduler->delay($timeout, function () use ($scheduler, $task) {
            if ($this->leave($task)) {
                $scheduler->resume($task);
            }
        });
        try {
            $scheduler->suspend($task);
            [$connection, $task->connection] = [$task->connection ?? null, null];

            return $connection ?? throw new WaitTimeoutException('Timed out');
        } finally {
            $scheduler->cancel($timer);
            $this->leave($task);
            isset($task->connection) && $this->store($task->connection);
        }
    }

    public function count(): int
    {
        return count($this->idle);
    }

    public function waitingCount(): int
    {
        return count($this->waiters);
    }

    /** The pool cannot do this for a stack that is not its own. */
    public function forgetWaiters(): void
    {
        $this->waiters = [];
    }

    private function store(ConnectionInterface $connection): void
    {
        if ($task = array_shift($this->waiters)) {
            $task->connection = $connection;
            $this->scheduler->resume($task);
        } else {
            $this->idle[] = $connection;
        }
    }

    private function leave(object $task): bool
    {
        $before = count($this->waiters);
        $this->waiters = array_filter($this->waiters, static fn ($other) => $other !== $task);

        return count($this->waiters) < $before;
    }
}
