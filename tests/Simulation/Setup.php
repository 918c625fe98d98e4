<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use Windwalker\Pool\ConnectionPool;
use Windwalker\Pool\Enum\Heartbeat;
use Windwalker\Pool\PoolOptions;
use Windwalker\Pool\ResettableInterface;
use Windwalker\Pool\Stack\PhpStack;
use Windwalker\Pool\Stack\SingleStack;
use Windwalker\Pool\Stack\StackInterface;
use WindwalkerPool\Tests\Support\RecordingLogger;

/** A simulation's pool, drawn at random. Each class is stock, overrides one method, or overrides all. */
final class Setup
{
    public const STACKS = ['stock', 'subclass', 'from scratch', 'cannot wait'];

    private static int $count = 0;

    public readonly string $connectionClass;
    public ?StackInterface $scratchStack = null;

    public function __construct(private Simulation $simulation, public readonly string $stack)
    {
        $interface = $simulation->pick('', ResettableInterface::class);
        $methods = $this->someMethodsOf(SimulatedConnection::class);
        $this->connectionClass = Overrider::subclass(SimulatedConnection::class, $methods, $interface);
    }

    /** The breaker goes by the real clock, so a run with outages does not repeat exactly. */
    public function pool(bool $hasOutages): ConnectionPool
    {
        [$pick, $unit] = [$this->simulation->pick(...), $this->simulation->loop->unit()];
        $stack = $this->newStack();
        $options = new PoolOptions(
            maxSize: $stack instanceof SingleStack ? 1 : $pick(1, 1, 2, 3),
            minSize: $pick(0, 1, 3),
            maxWait: $pick(-1, -1, -1, 3),
            maxUses: $pick(-1, -1, 1, 3),
            maxLifetime: $pick(-1, -1, 3600),
            waitTimeout: $pick(-1, -1, -1, 2 * $unit, 4 * $unit),
            heartbeat: $pick(...Heartbeat::cases()),
            name: 'simulation ' . self::$count++,
            reclaimLeaks: true,
            pingAfter: $pick(0, 0, 3600),
            lifetimeJitter: $pick(0.0, 0.1),
            autoConnect: $pick(false, false, true),
            onConnect: $pick(null, null, fn () => $this->simulation->reach('onConnect')),
            driverTimeout: $pick(-1, -1, -1, 1.5 * $unit),
            breakerThreshold: $hasOutages ? $pick(1, 3) : 0,
            outageGrace: $hasOutages && $this->stack !== 'from scratch' ? $pick(0, 0.001) : 0,
            hostWide: $pick(false, false, false, true),
            // The host's waits go by the real clock, so its limit is never what binds.
            hostMaxSize: $pick(-1, -1, -1, 1000),
            dropOnError: $pick(true, false),
            onReset: $pick(null, null, null, fn () => $this->simulation->reach('onReset')),
            lifo: $pick(false, true),
        );
        $logger = $pick(null, new RecordingLogger(fn () => $this->simulation->reach('logger')));
        $class = Overrider::subclass(ConnectionPool::class, $this->someMethodsOf(ConnectionPool::class));
        $pool = new $class($options, $stack, $logger);
        $pool->hook = fn () => $this->simulation->reach('pool override');

        return $pool;
    }

    private function newStack(): StackInterface
    {
        [$class, $arguments] = $this->stack === 'cannot wait'
            ? [$this->simulation->pick(PhpStack::class, PhpStack::class, SingleStack::class), []]
            : $this->simulation->loop->stockStack();
        if ($this->stack === 'from scratch') {
            return $this->scratchStack = $this->simulation->loop->scratchStack($this->simulation);
        }
        if ($this->stack === 'stock' || ($this->stack === 'cannot wait' && $this->simulation->chance(70))) {
            return new $class(...$arguments);
        }
        $stack = new (Overrider::subclass($class, $this->someMethodsOf($class)))(...$arguments);
        $stack->hook = fn () => $this->simulation->reach('stack');

        return $stack;
    }

    private function someMethodsOf(string $class): array
    {
        $all = Overrider::methodsOf($class);

        return $this->simulation->pick([], [], [$this->simulation->pick(...$all)], $all);
    }
}
