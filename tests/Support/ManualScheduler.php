<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use AssertionError;
use Closure;
use DomainException;
use Fiber;
use Random\Randomizer;
use Throwable;
use Windwalker\Pool\Stack\SchedulerInterface;

/**
 * A deterministic event loop on real Fibers, with a clock of its own. Given a Randomizer, it picks
 * among the things that are due at random, which tries a different interleaving for each seed.
 */
final class ManualScheduler implements SchedulerInterface
{
    public float $now = 0.0;
    /** @var array<int, true> Tasks that wait inside a stack, by id. */
    public array $parked = [];
    public array $timers = [];
    private array $fibers = [];
    private array $due = [];
    private int $lastId = 0;

    /** The pool takes real time off a time-out, and rounding to $grain seconds hides that. */
    public function __construct(private ?Randomizer $random = null, private float $grain = 0.001)
    {
    }

    public function spawn(Closure $work): int
    {
        $this->fibers[$id = ++$this->lastId] = new Fiber($work);
        $this->due[$id] = fn () => $this->fibers[$id]->start();

        return $id;
    }

    /** Runs until only repeating timers are left. Returns how many tasks never finished. */
    public function run(?Closure $afterEachStep = null): int
    {
        while ($this->due || $this->advance()) {
            $key = $this->random?->pickArrayKeys($this->due, 1)[0] ?? array_key_first($this->due);
            $step = $this->due[$key];
            unset($this->due[$key]);
            $step();
            $afterEachStep?->__invoke();
        }

        return count(array_filter($this->fibers, static fn (Fiber $fiber) => !$fiber->isTerminated()));
    }

    public function sleep(float $seconds): void
    {
        $task = $this->currentTask();
        $timer = $this->after($seconds, fn () => $this->resume($task));
        try {
            Fiber::suspend();
        } finally {
            // PHP forbids a switch in some places, and then the timer must not fire.
            $this->cancel($timer);
        }
    }

    /** Throws into a parked task, even if it has been resumed and has not run yet. */
    public function interrupt(int $id, Throwable $error): void
    {
        unset($this->due[$id]);
        $this->fibers[$id]->throw($error);
    }

    /** The Fiber is destroyed unless the caller keeps it. */
    public function forget(int $id): Fiber
    {
        $fiber = $this->fibers[$id];
        unset($this->due[$id], $this->fibers[$id]);

        return $fiber;
    }

    /** Whether nothing can happen until time passes. */
    public function isQuiet(): bool
    {
        return !$this->due;
    }

    /** Zero outside its tasks. */
    public function currentId(): int
    {
        return (int) array_search(Fiber::getCurrent(), $this->fibers, true);
    }

    public function currentTask(): object
    {
        return (object) ['id' => $this->currentId() ?: throw new DomainException('This is not one of the tasks')];
    }

    public function suspend(object $task): void
    {
        $this->parked[$task->id] = true;
        try {
            Fiber::suspend();
        } finally {
            unset($this->parked[$task->id]);
        }
    }

    public function resume(object $task): void
    {
        if (isset($this->due[$task->id]) || !isset($this->fibers[$task->id])) {
            throw new AssertionError("Task $task->id was resumed twice, or after its end");
        }
        $this->due[$task->id] = fn () => $this->fibers[$task->id]->resume();
    }

    /** A delay of zero is how the pool starts a task. */
    public function delay(float $seconds, Closure $callback): mixed
    {
        return $seconds === 0.0 ? $this->spawn($callback) : $this->after($seconds, $callback);
    }

    public function repeat(float $seconds, Closure $callback): mixed
    {
        $this->timers[++$this->lastId] = [$this->now + $seconds, fn () => $this->spawn($callback), $seconds];

        return $this->lastId;
    }

    public function cancel(mixed $timer): void
    {
        unset($this->timers[$timer], $this->due[$timer]);
        if (isset($this->fibers[$timer]) && !$this->fibers[$timer]->isStarted()) {
            unset($this->fibers[$timer]);
        }
    }

    private function after(float $seconds, Closure $callback): int
    {
        $time = round(($this->now + $seconds) / $this->grain) * $this->grain;
        $this->timers[++$this->lastId] = [round($time, 3), $callback, null];

        return $this->lastId;
    }

    private function advance(): bool
    {
        if (!in_array(null, array_column($this->timers, 2), true)) {
            return false;
        }
        $this->now = min(array_column($this->timers, 0));
        foreach ($this->timers as $id => [$time, $callback, $interval]) {
            if ($time > $this->now) {
                continue;
            }
            $this->due[$id] = $callback;
            if ($interval === null) {
                unset($this->timers[$id]);
            } else {
                $this->timers[$id][0] += $interval;
            }
        }

        return true;
    }
}
