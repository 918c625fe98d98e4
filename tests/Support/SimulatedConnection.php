<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Windwalker\Pool\AbstractConnection;
use Windwalker\Pool\Enum\ConnectionState;
use Windwalker\Pool\ResettableInterface;

/** Reports each thing that is done to it to a Simulation. */
final class SimulatedConnection extends AbstractConnection implements ResettableInterface
{
    public bool $inUse = false;
    public bool $isClosed = false;
    private bool $isConnected = false;

    public function __construct(private Simulation $simulation)
    {
        parent::__construct();
    }

    public function connect(): mixed
    {
        $this->simulation->reach('connect');

        return $this->isConnected = true;
    }

    public function disconnect(): mixed
    {
        try {
            $this->simulation->expect(!$this->isClosed, 'a connection was disconnected twice');
            $this->isClosed = true;

            return $this->exclusively('disconnect');
        } finally {
            $this->simulation->open--;
        }
    }

    public function isConnected(): bool
    {
        return $this->isConnected;
    }

    public function ping(): bool
    {
        return $this->exclusively('ping') && $this->simulation->chance(80);
    }

    public function reset(): void
    {
        $this->exclusively('reset');
    }

    public function setState(ConnectionState $state): void
    {
        $this->simulation->reach('connection override');
        parent::setState($state);
    }

    public function expire(): void
    {
        $this->lastTime = 0;
    }

    public function exclusively(string $point): bool
    {
        $this->simulation->expect(!$this->inUse, "rule 2: $point on a connection that is in use");
        $this->inUse = true;
        try {
            $this->simulation->reach($point);
        } finally {
            $this->inUse = false;
        }

        return true;
    }

    public function __destruct()
    {
        $this->simulation->reach('destructor');
        parent::__destruct();
    }
}
