<?php

declare(strict_types=1);

namespace Windwalker\Pool;

/** A snapshot from AbstractPool::stats(). Its counters run from the making of the pool. */
class PoolStats implements \JsonSerializable
{
    public readonly string $name;

    public readonly int $maxSize;

    /** Connections that are open, opening or closing. */
    public readonly int $total;

    public readonly int $idle;

    /** Leaked connections count. */
    public readonly int $borrowed;

    /** Callers that wait now. */
    public readonly int $waiting;

    public readonly int $borrows;

    public readonly int $created;

    public readonly int $createFailures;

    /** Borrows that had to wait. */
    public readonly int $waits;

    /** The length of all the waits that have ended. */
    public readonly float $waitSeconds;

    public readonly int $timeouts;

    /** Borrows that were refused without a wait. */
    public readonly int $rejected;

    /** Borrows that outlasted leakTimeout, or whose connection was destroyed. */
    public readonly int $leaks;

    /** @var array<string, int> By reason. A reason that has not occurred is left out. */
    public readonly array $dropped;

    /** @var list<array{id: int, heldSeconds: float, borrowedAt: list<string>}> */
    public readonly array $holders;

    /** Connections that the pool is opening, checking or closing: the total, less the idle and the borrowed. */
    public readonly int $busy;

    public readonly bool $breakerOpen;

    /** The processes that have such a pool now. It is 1 in a pool's own statistics. */
    public readonly int $workers;

    /** @return array<string, mixed> The public properties. */
    public function jsonSerialize(): array
    {
    }

    /** Prometheus's text format. Pools of one name are added up. */
    public static function toPrometheus(PoolStats ...$stats): string
    {
    }
}
