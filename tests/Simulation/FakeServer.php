<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

/** The oracle: what a database server would see, whatever the pool says. */
final class FakeServer
{
    /** Sessions, from the start of their build to the end of their disconnect. */
    public int $open = 0;
    public int $limit = 0;
    public bool $isDown = false;
    public array $violations = [];
    /** All that happened, in order. */
    public array $trace = [];
    private int $lastSession = 0;

    public function expect(bool $holds, string $otherwise): void
    {
        $holds || $this->violations[] = $otherwise;
    }

    public function accept(): Session
    {
        $this->expect(++$this->open <= $this->limit, 'rule 1: too many connections');

        return new Session($this, ++$this->lastSession);
    }
}
