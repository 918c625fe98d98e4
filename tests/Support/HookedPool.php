<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Closure;
use Windwalker\Pool\ConnectionInterface;
use Windwalker\Pool\ConnectionPool;

/** Overrides every step of the pool, and tells its hook before it calls the parent. */
class HookedPool extends ConnectionPool
{
    public ?Closure $hook = null;

    public function createConnection(): ConnectionInterface
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::createConnection();
    }

    protected function create(): ConnectionInterface
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::create();
    }

    public function dropConnection(ConnectionInterface $connection): void
    {
        $this->hook?->__invoke(__FUNCTION__);
        parent::dropConnection($connection);
    }

    protected function pop(?int $timeout = null): ConnectionInterface
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::pop($timeout);
    }

    protected function popPreprocess(ConnectionInterface $connection): ConnectionInterface
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::popPreprocess($connection);
    }

    protected function createAndPop(): ConnectionInterface
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::createAndPop();
    }

    public function getConnection(): ConnectionInterface
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::getConnection();
    }

    public function release(ConnectionInterface $connection): void
    {
        $this->hook?->__invoke(__FUNCTION__);
        parent::release($connection);
    }

    public function getSerial(): int
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::getSerial();
    }

    public function close(): int
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::close();
    }

    protected function clearExpiredAndPop(): ?ConnectionInterface
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::clearExpiredAndPop();
    }

    public function count(): int
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::count();
    }

    public function totalCount(): int
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::totalCount();
    }

    protected function isReachMaxUses(ConnectionInterface $connection): bool
    {
        $this->hook?->__invoke(__FUNCTION__);

        return parent::isReachMaxUses($connection);
    }
}
