<?php

declare(strict_types=1);

namespace Windwalker\Pool\Stack;

/** A stack that can run the pool's housekeeping. */
interface TimerSupportedInterface
{
    /** Calls the handler again and again. Does nothing if the timer is running. */
    public function startTimer(\Closure $handler, int $intervalSeconds): void;

    /** Does nothing if the timer is not running. */
    public function stopTimer(): void;
}
