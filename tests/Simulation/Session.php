<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use Closure;

/** Stands for a socket: it closes when it is told to, or when it is freed. */
final class Session
{
    public bool $isOpen = true;
    private bool $isInUse = false;
    private int $process;

    public function __construct(private FakeServer $server, public readonly int $number)
    {
        $this->process = getmypid();
    }

    public function use(string $what, Closure $meanwhile): void
    {
        $this->server->trace[] = "$what $this->number";
        $this->server->expect(!$this->isInUse, "rule 2: $what on a connection that is in use");
        $this->server->expect($this->isOpen, "$what on a closed connection");
        $this->server->expect($what === 'query' || $this->isOwn(), "$what on the parent's connection");
        $this->isInUse = true;
        try {
            $meanwhile();
        } finally {
            $this->isInUse = false;
        }
    }

    public function isOwn(): bool
    {
        return $this->process === getmypid();
    }

    public function close(): void
    {
        $this->server->open -= (int) ($this->isOpen && $this->isOwn());
        $this->isOpen = false;
    }

    public function __destruct()
    {
        $this->close();
    }
}
