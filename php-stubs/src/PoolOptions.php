<?php

declare(strict_types=1);

namespace Windwalker\Pool;

/**
 * A pool's settings. Times are in seconds, and a limit of zero or less is no limit.
 *
 * @phpstan-type OptionArray array{
 *     maxSize?: int|string, max_size?: int|string,
 *     minSize?: int|string, min_size?: int|string,
 *     maxWait?: int|string, max_wait?: int|string,
 *     maxUses?: int|string, max_uses?: int|string,
 *     maxLifetime?: int|string, max_lifetime?: int|string,
 *     waitTimeout?: int|float|string, wait_timeout?: int|float|string,
 *     idleTimeout?: int|string, idle_timeout?: int|string,
 *     closeTimeout?: int|string, close_timeout?: int|string,
 *     leakTimeout?: int|string, leak_timeout?: int|string,
 *     heartbeat?: Enum\Heartbeat|string,
 *     timerInterval?: int|string, timer_interval?: int|string,
 *     name?: string,
 *     reclaimLeaks?: bool|int|string, reclaim_leaks?: bool|int|string,
 *     pingAfter?: int|float|string, ping_after?: int|float|string,
 *     lifetimeJitter?: int|float|string, lifetime_jitter?: int|float|string,
 *     borrowTraceDepth?: int|string, borrow_trace_depth?: int|string,
 *     autoConnect?: bool|int|string, auto_connect?: bool|int|string,
 *     onConnect?: callable|string|null, on_connect?: callable|string|null,
 *     driverTimeout?: int|float|string, driver_timeout?: int|float|string,
 *     breakerThreshold?: int|string, breaker_threshold?: int|string,
 *     outageGrace?: int|float|string, outage_grace?: int|float|string,
 *     hostWide?: bool|int|string, host_wide?: bool|int|string,
 *     hostMaxSize?: int|string, host_max_size?: int|string,
 *     dropOnError?: bool|int|string, drop_on_error?: bool|int|string,
 *     onReset?: callable|string|null, on_reset?: callable|string|null,
 *     lifo?: bool|int|string,
 *     resetSession?: bool|int|string, reset_session?: bool|int|string,
 * }
 *
 * @implements \ArrayAccess<string, mixed>
 */
class PoolOptions implements \ArrayAccess
{
    /** The most connections that may be open. At least 1. */
    public int $maxSize = 1;

    /** Below this total, a borrow builds a new connection. From 0 to maxSize. */
    public int $minSize = 1;

    /** The most callers that may wait. */
    public int $maxWait = -1;

    /** Borrows after which a connection is dropped. */
    public int $maxUses = -1;

    /** The age at which an idle connection is dropped. */
    public int $maxLifetime = -1;

    /** How long a caller waits. */
    public int|float $waitTimeout = -1;

    /** Time since its last borrow at which an idle connection is dropped. */
    public int $idleTimeout = 60;

    /** What close() passes to the stack's pop(). */
    public int $closeTimeout = 3;

    /** The length of a borrow that maintain() warns of. */
    public int $leakTimeout = -1;

    /** When idle connections are pinged. NONE by default. */
    public Enum\Heartbeat $heartbeat;

    /** How often the timer calls maintain(). */
    public int $timerInterval = -1;

    /** Labels the stats. */
    public string $name = '';

    /** Whether a borrowed connection that is destroyed gives its slot back. */
    public bool $reclaimLeaks = false;

    /** LAZY skips the ping for a connection that was returned less than this long ago. 0 or more. */
    public int|float $pingAfter = 0;

    /** Shortens each connection's maxLifetime by up to this fraction. From 0 to 1. */
    public float $lifetimeJitter = 0.0;

    /** How many frames of a borrow site are kept. From 0 to 64. */
    public int $borrowTraceDepth = 1;

    /** Whether the pool connects: in every build, and before it lends a connection that is not connected. */
    public bool $autoConnect = false;

    /** @var (\Closure(ConnectionInterface): mixed)|null Runs after the pool has connected. A throw fails the build. */
    public ?\Closure $onConnect = null;

    /** The longest wait for one build, connect, ping, reset or disconnect, where the stack can wait. */
    public int|float $driverTimeout = -1;

    /** How many failed builds in a row open the breaker. 0 is off. */
    public int $breakerThreshold = 0;

    /** For how long after an outage's first failure callers wait for recovery. It needs the breaker. */
    public int|float $outageGrace = 0;

    /** Whether pools of this name share their statistics and their breaker across the host. It needs a name. */
    public bool $hostWide = false;

    /** The most connections that all the pools of this name may have on the host, up to 65,535. Implies hostWide. */
    public int $hostMaxSize = -1;

    /** If off, a resettable connection outlives an exception in withConnection() once it is reset and pinged. */
    public bool $dropOnError = true;

    /** @var (\Closure(ConnectionInterface): mixed)|null Runs at each return, after reset(). A throw drops it. */
    public ?\Closure $onReset = null;

    /** Whether SwooleStack and FiberStack lend the connection that came back last. */
    public bool $lifo = false;

    /** Whether a release returns a ready-made connection to its set-up. Off, it only ends transactions. */
    public bool $resetSession = true;

    /**
     * Clamps maxSize and minSize.
     *
     * @throws \ValueError If an option is out of its range, or NaN.
     */
    public function __construct(
        int $maxSize = 1,
        int $minSize = 1,
        int $maxWait = -1,
        int $maxUses = -1,
        int $maxLifetime = -1,
        int|float $waitTimeout = -1,
        int $idleTimeout = 60,
        int $closeTimeout = 3,
        int $leakTimeout = -1,
        Enum\Heartbeat $heartbeat = Enum\Heartbeat::NONE,
        int $timerInterval = -1,
        string $name = '',
        bool $reclaimLeaks = false,
        int|float $pingAfter = 0,
        float $lifetimeJitter = 0.0,
        int $borrowTraceDepth = 1,
        bool $autoConnect = false,
        ?\Closure $onConnect = null,
        int|float $driverTimeout = -1,
        int $breakerThreshold = 0,
        int|float $outageGrace = 0,
        bool $hostWide = false,
        int $hostMaxSize = -1,
        bool $dropOnError = true,
        ?\Closure $onReset = null,
        bool $lifo = false,
        bool $resetSession = true,
    ) {
    }

    /** Array access takes keys in camelCase or snake_case. */
    public function offsetExists(mixed $offset): bool
    {
    }

    /** Returns a reference to the option. */
    public function &offsetGet(mixed $offset): mixed
    {
    }

    /** Takes values as merge() does. */
    public function offsetSet(mixed $offset, mixed $value): void
    {
    }

    /** Leaves the option without a value. */
    public function offsetUnset(mixed $offset): void
    {
    }

    /** Makes options from an array, an object or null. An instance is returned as it is, or cloned. */
    public static function wrap(mixed $values, bool $clone = false): static
    {
    }

    /** As wrap(), and always a copy. */
    public static function wrapWith(mixed $values): static
    {
    }

    /** As wrap(), and null stays null. */
    public static function tryWrap(mixed $values, bool $clone = false): ?static
    {
    }

    /**
     * Sets the given options, and takes values such as '4' and 'lazy'. It does not clamp.
     *
     * @throws \TypeError If a value fits its option in no reading.
     */
    public function merge(mixed $values, bool $recursive = false, bool $ignoreNulls = false): static
    {
    }

    /** As merge(), on a copy. */
    public function withMerge(mixed $values, bool $recursive = false, bool $ignoreNulls = false): static
    {
    }

    /** Sets the given options where this object has null or no value. */
    public function defaults(mixed $values, bool $recursive = false): static
    {
    }

    /** As defaults(), on a copy. */
    public function withDefaults(mixed $values, bool $recursive = false): static
    {
    }

    /**
     * A copy with the options that the named arguments give.
     *
     * @param mixed ...$values
     */
    public function with(...$values): static
    {
    }

    /** Turns a snake_case key into the name of a property. */
    protected function normalizeKey(string|int $key): string|int
    {
    }
}
