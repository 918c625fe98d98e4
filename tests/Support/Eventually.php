<?php

declare(strict_types=1);

namespace WindwalkerPool\Tests\Support;

use Closure;
use ReflectionFunction;
use RuntimeException;

final class Eventually
{
    /** Waits for what another process brings about. The deadline only turns a hang into a failure. */
    public static function holds(Closure $condition): void
    {
        for ($deadline = time() + 60; !$condition(); usleep(2_000)) {
            if (time() > $deadline) {
                $source = new ReflectionFunction($condition);
                throw new RuntimeException("It never held: {$source->getFileName()}:{$source->getStartLine()}");
            }
        }
    }
}
