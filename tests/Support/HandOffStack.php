<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\Exception\WaitTimeoutException;

/** A stack from scratch that waits, and gives a pushed connection straight to its first waiter. */
final class HandOffStack extends ArrayStack
{
    private array $waiters = [];

    public function __construct(private ManualScheduler $scheduler)
    {
    }

    public function push(ConnectionInterface $connection): void
    {
        $this->waiters ? $this->wake(reset($this->waiters), $connection) : parent::push($connection);
    }

    public function pop(?int $timeout = null): ConnectionInterface
    {
        if ($this->idle) {
            return parent::pop($timeout);
        }
        $task = $this->scheduler->currentTask();
        $this->waiters[$task->id] = $task;
        $timer = $timeout > 0 ? $this->scheduler->delay($timeout, fn () => $this->wake($task, null)) : 0;
        try {
            $this->scheduler->suspend($task);
        } finally {
            unset($this->waiters[$task->id]);
            $this->scheduler->cancel($timer);
        }

        return $task->connection ?? throw new WaitTimeoutException('Nothing was pushed in time');
    }

    public function waitingCount(): int
    {
        return count($this->waiters);
    }

    private function wake(object $task, ?ConnectionInterface $connection): void
    {
        unset($this->waiters[$task->id]);
        $task->connection = $connection;
        $this->scheduler->resume($task);
    }
}
