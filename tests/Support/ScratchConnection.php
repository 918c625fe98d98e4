<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use WeakReference;
use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\PoolInterface;

/** Implements the interface with no help from AbstractConnection. */
class ScratchConnection implements ConnectionInterface
{
    public int $disconnects = 0;
    public int $lastTime = 0;
    private int $id = 0;
    private int $uses = 0;
    private ?WeakReference $pool = null;
    private ConnectionState $state = ConnectionState::INACTIVE;

    public function setPool(?PoolInterface $pool): void
    {
        $this->pool = $pool ? WeakReference::create($pool) : null;
        $this->id = $pool?->getSerial() ?? $this->id;
    }

    public function connect(): mixed
    {
        return true;
    }

    public function reconnect(): mixed
    {
        return true;
    }

    public function disconnect(): mixed
    {
        return ++$this->disconnects;
    }

    public function isConnected(): bool
    {
        return true;
    }

    public function getId(): int
    {
        return $this->id;
    }

    public function release(bool $force = false): void
    {
        $this->pool?->get()?->release($this);
    }

    public function getLastTime(): int
    {
        return $this->lastTime;
    }

    public function updateLastTime(): void
    {
        $this->lastTime = time();
    }

    public function getCreatedTime(): int
    {
        return time();
    }

    public function getCurrentUses(): int
    {
        return $this->uses;
    }

    public function incrementUses(): int
    {
        return ++$this->uses;
    }

    public function setState(ConnectionState $state): void
    {
        $this->state = $state;
    }

    public function getState(): ConnectionState
    {
        return $this->state;
    }

    public function ping(): bool
    {
        return true;
    }
}
