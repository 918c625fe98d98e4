<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Windwalker\Pool\AbstractConnection;

/** Overrides only the four protocol methods. Each can be given something to do first. */
class FakeConnection extends AbstractConnection
{
    /** Most tests end with a connection still borrowed. */
    public bool $leakWarning = false;
    public bool $healthy = true;
    public array $calls = [];
    /** @var array<string, Closure> By method name. */
    public array $before = [];
    private bool $connected = false;

    public function connect(): mixed
    {
        $this->record('connect');
        $this->connected = true;

        return 'connected';
    }

    public function disconnect(): mixed
    {
        $this->connected = false;
        $this->record('disconnect');

        return true;
    }

    public function isConnected(): bool
    {
        return $this->connected;
    }

    public function ping(): bool
    {
        $this->record('ping');

        return $this->healthy;
    }

    public function count(string $method): int
    {
        return count(array_keys($this->calls, $method));
    }

    public function backdate(int $lastUse = 0, int $creation = 0): static
    {
        $this->lastTime -= $lastUse;
        $this->createdTime -= $creation;

        return $this;
    }

    protected function record(string $method): void
    {
        $this->calls[] = $method;
        ($this->before[$method] ?? null)?->__invoke($this);
    }
}
