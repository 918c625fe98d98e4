<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use DomainException;
use Windwalker\Pool\AbstractConnection;

class SimulatedConnection extends AbstractConnection
{
    private bool $isConnected = false;

    public function __construct(private Simulation $simulation, public readonly Session $session)
    {
        parent::__construct();
    }

    public function connect(): mixed
    {
        $this->talk('connect');
        $this->simulation->server->isDown && throw new DomainException('refused');

        return $this->isConnected = true;
    }

    public function disconnect(): mixed
    {
        try {
            return $this->talk('disconnect');
        } finally {
            $this->session->close();
        }
    }

    public function isConnected(): bool
    {
        $this->simulation->reach('isConnected');

        return $this->isConnected;
    }

    public function ping(): bool
    {
        return $this->talk('ping') && $this->simulation->chance(80);
    }

    public function reset(): void
    {
        $this->talk('reset');
    }

    public function expire(): void
    {
        $this->{$this->simulation->pick('lastTime', 'createdTime')} = 0;
    }

    public function __destruct()
    {
        $this->simulation->reach('destructor');
        parent::__destruct();
    }

    private function talk(string $what): bool
    {
        $this->session->use($what, fn () => $this->simulation->reach($what));

        return true;
    }
}
