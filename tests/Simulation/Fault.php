<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Simulation;

use DomainException;

/** An exception that a simulation plants. It belongs to the task in which it arose. */
final class Fault extends DomainException
{
    public function __construct(public readonly int $task)
    {
        parent::__construct('planted');
    }
}
