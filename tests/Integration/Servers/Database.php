<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Integration\Servers;

/** A server that can say which sessions a pool has open. */
abstract class Database extends Server
{
    /** The PHP extension that talks to it. */
    public const DRIVER = '';
    /** That of the user "web", on the servers that have one. */
    public const PASSWORD = 'hush-hush';

    /** What a Session connects to. */
    abstract public function address(): string;

    /** The ids of the pool's sessions. The asker's own is not among them. */
    abstract public function sessions(): array;

    abstract public function kill(int $session): void;

    protected function probe(): void
    {
        $this->sessions();
    }
}
