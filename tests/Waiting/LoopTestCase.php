<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Waiting;

use Amp\CancelledException;
use Closure;
use RuntimeException;
use Swoole\Coroutine\CanceledException;
use Throwable;
use Windwalker\Pool\AbstractPool;
use Windwalker\Pool\Stack\FiberStack;
use Windwalker\Pool\Stack\StackInterface;
use Windwalker\Pool\Stack\SwooleStack;
use Windwalker\Pool\Stack\TimerSupportedInterface;
use WindwalkerPool\Tests\Support\ChannelStack;
use WindwalkerPool\Tests\Support\FakeConnection;
use WindwalkerPool\Tests\Support\HandOffStack;
use WindwalkerPool\Tests\Support\PassesStackCallsOn;
use WindwalkerPool\Tests\Support\TestCase;

/** Runs tasks on an event loop. The order of events decides, never how long they take. */
abstract class LoopTestCase extends TestCase
{
    protected const MOMENT = 0.002;

    protected Runtime $runtime;
    protected StackInterface&TimerSupportedInterface $stack;
    protected array $events = [];
    private int $unfinished = 0;
    private ?Throwable $failure = null;

    /** Each loop with its stock stack, and with subclasses that override nothing or everything. */
    public static function loops(): array
    {
        $loops = ['Fibers', 'Fibers, overridden', 'Revolt', 'Swoole', 'Swoole, subclass', 'Swoole, overridden'];

        return array_combine($loops, array_chunk($loops, 1));
    }

    /** As loops(), and on each loop a stack from scratch that does its own waiting. */
    public static function waitingStacks(): array
    {
        $fromScratch = ['Fibers, from scratch', 'Swoole, from scratch'];

        return self::loops() + array_combine($fromScratch, array_chunk($fromScratch, 1));
    }

    /** As loops(), but for the stack whose callers wait in a channel, where a time-out is whole seconds. */
    public static function loopsWithShortTimeOuts(): array
    {
        return array_diff_key(self::loops(), ['Swoole, overridden' => true]);
    }

    /** Takes a name from waitingStacks(). */
    protected function on(string $loop): void
    {
        str_starts_with($loop, 'Swoole') && SwooleRuntime::skipIfMissing();
        $loop === 'Revolt' && self::needsRevolt();
        $this->runtime = match (strtok($loop, ',')) {
            'Fibers' => new ManualRuntime(),
            'Revolt' => new RevoltRuntime(),
            'Swoole' => new SwooleRuntime(),
        };
        $this->stack = match ($loop) {
            'Fibers, overridden' => new class ($this->runtime->scheduler) extends FiberStack {
                use PassesStackCallsOn;
            },
            'Swoole, subclass' => new class (1) extends SwooleStack {
            },
            'Swoole, overridden' => new class (1) extends SwooleStack {
                use PassesStackCallsOn;
            },
            'Fibers, from scratch' => new HandOffStack($this->runtime->scheduler),
            'Swoole, from scratch' => new ChannelStack(),
            default => $this->runtime->stack(),
        };
    }

    protected function pause(): void
    {
        $this->runtime->sleep(self::MOMENT);
    }

    protected function buildSlowly(): FakeConnection
    {
        $this->pause();

        return new FakeConnection();
    }

    /** Throws the loop's own cancellation into a task, and returns its class. */
    protected function abort(mixed $task): string
    {
        $this->runtime->abort($task);

        return $this->runtime instanceof SwooleRuntime ? CanceledException::class : CancelledException::class;
    }

    protected function needsAborts(): void
    {
        $isAble = !$this->runtime instanceof SwooleRuntime || class_exists(CanceledException::class);
        self::skipUnless($isAble, 'This Swoole cannot throw into a coroutine');
    }

    /** Starts a task that logs its name and how it ended: "returned", or the class of what it threw. */
    protected function attempt(string $name, Closure $task): mixed
    {
        return $this->spawn(function () use ($name, $task) {
            try {
                $task();
                $this->events[$name] = 'returned';
            } catch (Throwable $error) {
                $this->events[$name] = $error::class;
            }
        });
    }

    protected function inLoop(Closure $main): void
    {
        $this->runtime->run($this->watched($main));
        $this->failure && throw $this->failure;
        self::assertSame(0, $this->unfinished, 'Some tasks never woke');
    }

    protected function spawn(Closure $task): mixed
    {
        return $this->runtime->spawn($this->watched($task));
    }

    protected function until(Closure $condition): void
    {
        for ($tries = 0; !$condition(); $tries++) {
            $tries < 20_000 || self::fail('The condition never came true');
            $this->runtime->sleep(self::MOMENT);
        }
    }

    /** Starts a borrower and waits until it is in the queue. It logs its name, or what it caught. */
    protected function queue(AbstractPool $pool, string $name, ?Closure $finish = null): mixed
    {
        $waiting = $this->stack->waitingCount();
        $events = count($this->events);
        $task = $this->spawn(function () use ($pool, $name, $finish) {
            try {
                $connection = $pool->getConnection();
            } catch (RuntimeException $error) {
                $this->events[] = "$name: {$error->getMessage()}";

                return;
            }
            $this->events[] = $name;
            $finish ? $finish($connection) : $connection->release();
        });
        $this->until(fn () => $this->stack->waitingCount() > $waiting || count($this->events) > $events);

        return $task;
    }

    private function watched(Closure $task): Closure
    {
        $this->unfinished++;

        return function () use ($task): void {
            try {
                $task();
            } catch (Throwable $error) {
                $this->failure ??= $error;
            }
            $this->unfinished--;
        };
    }
}
