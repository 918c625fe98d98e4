<?php

declare(strict_types=1);

namespace Windwalker\Pool;

use Psr\Log\LoggerInterface;

/** Does the bookkeeping. A subclass adds connect(), disconnect(), isConnected() and ping(). */
abstract class AbstractConnection implements ConnectionInterface
{
    protected int $id = 0;

    /** INACTIVE at first. */
    protected Enum\ConnectionState $state;

    protected int $lastTime = 0;

    protected int $createdTime = 0;

    protected int $currentUses = 0;

    /** @var \WeakReference<PoolInterface>|null */
    protected ?\WeakReference $pool = null;

    /** The older name of $leakWarning. Either being false silences the warning. */
    public bool $leakProtect = true;

    /** Whether a leak raises an E_USER_WARNING when there is no logger. */
    public bool $leakWarning = true;

    /** Gets this connection's leak report, in place of the pool's logger. */
    public ?LoggerInterface $logger = null;

    /** Records the creation time. A subclass must call it, or maxLifetime retires the connection at once. */
    public function __construct()
    {
    }

    public function setPool(?PoolInterface $pool): void
    {
    }

    public function reconnect(): mixed
    {
    }

    public function getId(): int
    {
    }

    public function release(bool $force = false): void
    {
    }

    public function getLastTime(): int
    {
    }

    public function updateLastTime(): void
    {
    }

    public function setState(Enum\ConnectionState $state): void
    {
    }

    public function getState(): Enum\ConnectionState
    {
    }

    /** Reports a leak if the connection is still borrowed. */
    public function __destruct()
    {
    }

    public function getCreatedTime(): int
    {
    }

    public function getCurrentUses(): int
    {
    }

    public function incrementUses(): int
    {
    }
}
